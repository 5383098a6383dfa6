package load

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

type sendFunc func(*Call) Reply

func (f sendFunc) Send(c *Call) Reply { return f(c) }

type tripFunc func(*http.Request) (*http.Response, error)

func (f tripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var good = Reply{Status: http.StatusOK, Protocol: 1, Bytes: 4}

// play carries out a plan on a fake clock, from a start that may be past.
func play(t *testing.T, plan Plan, behind time.Duration, send sendFunc) (o *Outcome) {
	t.Helper()
	plan.Want = Want{Protocol: 1, Bytes: 4}
	if plan.URLs == nil {
		plan.URLs = []string{"https://one.test"}
	}
	if err := plan.Validate(); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := &run{Plan: &plan, sender: send, outcome: Outcome{Errors: map[string]int{}}}
		var err error
		o, err = r.execute(time.Now().Add(-behind))
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Hour) // This lets late requests end.
	})
	return o
}

func TestOpenLoopDoesNotWaitForReplies(t *testing.T) {
	o := play(t, Plan{Rate: 1000, Warmup: time.Second, Duration: 2 * time.Second, Deadline: time.Second}, 0, func(*Call) Reply {
		time.Sleep(500 * time.Millisecond)
		return good
	})
	if want := (Counts{InTime: 2000}); o.Counts != want || len(o.Samples) != 3000 {
		t.Fatalf("counts %v of %d samples, want %v of 3000", o.Counts, len(o.Samples), want)
	}
	for n, s := range o.Samples {
		if s.Due() != time.Duration(n)*time.Millisecond || s.Latency() != 500*time.Millisecond {
			t.Fatalf("request %d: due %v, latency %v", n, s.Due(), s.Latency())
		}
	}
}

func TestLatencyCountsFromWhenARequestWasDue(t *testing.T) {
	o := play(t, Plan{Rate: 100, Duration: time.Second, Deadline: 30 * time.Millisecond}, 95*time.Millisecond, func(*Call) Reply { return good })
	if want := (Counts{Unsent: 7, InTime: 93}); o.Counts != want {
		t.Errorf("counts %v, want %v", o.Counts, want)
	}
	if got := o.Samples[7].Latency(); got != 25*time.Millisecond {
		t.Errorf("a request due at 70 ms and answered at 95 ms took %v", got)
	}
}

func TestOnlyTheWantedReplyCounts(t *testing.T) {
	cases := []struct {
		takes time.Duration
		reply Reply
		want  Result
	}{
		{30 * time.Millisecond, good, InTime},
		{31 * time.Millisecond, good, TimedOut},
		{time.Hour, good, TimedOut}, // The run does not wait for this one.
		{0, Reply{Status: 503, Protocol: 1, Bytes: 4}, Refused},
		{0, Reply{Status: 204, Protocol: 1, Bytes: 4}, Refused},
		{0, Reply{Status: 200, Protocol: 2, Bytes: 4}, Wrong},
		{0, Reply{Status: 200, Protocol: 1, Bytes: 3}, Wrong},
		{0, Reply{Status: 200, Protocol: 1, Unread: true}, InTime},
		{0, Reply{Status: 200, Protocol: 1, Bytes: 4, Err: errors.New("cut short")}, Failed},
	}
	o := play(t, Plan{Rate: 1, Duration: time.Duration(len(cases)) * time.Second, Deadline: 30 * time.Millisecond}, 0, func(c *Call) Reply {
		time.Sleep(cases[c.Number].takes)
		return cases[c.Number].reply
	})
	for i, c := range cases {
		if got := o.Samples[i].Result; got != c.want {
			t.Errorf("%+v after %v: %v, want %v", c.reply, c.takes, got, c.want)
		}
	}
	if len(o.Errors) != 1 || o.Errors["cut short"] != 1 {
		t.Errorf("errors %v", o.Errors)
	}
}

func TestClosedLoopLeavesOutTheWarmup(t *testing.T) {
	for _, keep := range []bool{false, true} {
		plan := Plan{Workers: 4, Warmup: 1005 * time.Millisecond, Duration: 2 * time.Second, KeepSamples: keep}
		o := play(t, plan, 0, func(*Call) Reply {
			time.Sleep(10 * time.Millisecond)
			return good
		})
		if o.Counts != (Counts{InTime: 800}) || (len(o.Samples) > 1200) != keep {
			t.Errorf("KeepSamples %v: counts %v, %d samples", keep, o.Counts, len(o.Samples))
		}
	}
}

func TestAWaveFollowsTheLastReplyOfTheOneBefore(t *testing.T) {
	plan := Plan{URLs: []string{"a", "b"}, Waves: 3, Pause: time.Second, Deadline: time.Minute}
	o := play(t, plan, 0, func(c *Call) Reply {
		time.Sleep(time.Duration(1+c.URL) * time.Second)
		return good
	})
	var due []float64
	for _, s := range o.Samples {
		due = append(due, s.Due().Seconds())
	}
	if !slices.Equal(due, []float64{0, 0, 3, 3, 6, 6}) || o.Counts[InTime] != 6 {
		t.Errorf("due at %v, counts %v", due, o.Counts)
	}
}

func TestFailingFastDoesNotImproveQuantiles(t *testing.T) {
	s := Samples{{LatencyMicros: 2000, Result: InTime}, {LatencyMicros: 3000, Result: InTime}, {LatencyMicros: 1, Result: Failed}}
	if got := s.Quantiles(time.Second, 0.5, 0.99); !slices.Equal(got, []time.Duration{3 * time.Millisecond, time.Second}) {
		t.Errorf("got %v", got)
	}
}

func TestSenderBuildsThePlansRequest(t *testing.T) {
	for _, viaClient := range []bool{false, true} {
		plan := &Plan{URLs: []string{"https://a.test", "https://b.test"}, Deadline: time.Hour, Request: Request{
			Method: http.MethodPost, BodyBytes: 10, Numbered: true, ClientTimeout: viaClient, Header: http.Header{"Accept": {"x"}},
		}}
		s, err := newRoundTripSender(plan, tripFunc(func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			_, hasDeadline := r.Context().Deadline()
			if r.Host != "b.test" || len(body) != 10 || r.ContentLength != 10 || !hasDeadline ||
				r.Header.Get(server.NumberHeader) != "7" || r.Header.Get("Accept") != "x" {
				t.Errorf("sent %+v with %d bytes, deadline %v", r, len(body), hasDeadline)
			}
			return &http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, Body: io.NopCloser(strings.NewReader("four"))}, nil
		}))
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Send(&Call{Number: 7, URL: 1, Deadline: time.Now().Add(time.Hour), Buffer: make([]byte, 3)}); got != good {
			t.Errorf("got %+v", got)
		}
		if len(plan.Request.Header) != 1 {
			t.Errorf("the shared header was changed: %v", plan.Request.Header)
		}
	}
}

func TestWorkerPoolReusesGoroutines(t *testing.T) {
	var mu sync.Mutex
	calls := map[*Call]bool{}
	play(t, Plan{Rate: 1000, Duration: time.Second, Deadline: time.Second}, 0, func(c *Call) Reply {
		mu.Lock()
		calls[c] = true
		mu.Unlock()
		time.Sleep(4500 * time.Microsecond)
		return good
	})
	if len(calls) != 5 {
		t.Errorf("%d goroutines for 5 requests in flight", len(calls))
	}
}

func TestResolverFollowsItsSchedule(t *testing.T) {
	a, b, c := netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.3"), netip.MustParseAddr("127.0.0.4")
	var now time.Duration
	r := Setup{
		Answers: []Answer{{0, []netip.Addr{a, b}}, {time.Second, []netip.Addr{c}}},
		elapsed: func() time.Duration { return now },
	}.resolver()
	for i, want := range [][]netip.Addr{{a, b}, {b, a}, {c}} {
		now = time.Duration(i) * 500 * time.Millisecond
		if got, err := r.LookupNetIP(t.Context(), "ip", server.Name); err != nil || !slices.Equal(got, want) {
			t.Errorf("at %v: %v, %v; want %v", now, got, err, want)
		}
	}
}

func TestOnlyStallsInTheCountedTimeCount(t *testing.T) {
	const s = time.Second
	p := Plan{Warmup: s, Duration: 2 * s}
	for _, c := range []struct{ wake, woke, worked, want time.Duration }{
		{0, s / 2, 0, 0},
		{s / 2, 9 * s, 0, 2 * s},
		{s, 2 * s, s / 4, 3 * s / 4},
		{s, 2 * s, 3 * s / 4, 0},
		{2 * s, 9 * s, 0, s},
	} {
		if got := p.stall(c.wake, c.woke, c.worked); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
