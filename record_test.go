package evenkeel_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// slowSteps makes DNS take 10 ms, TCP 20, TLS 40, the head 80 and the body 160.
func slowSteps(w *simtest.World, http2 bool) {
	w.ResolveWith(func(context.Context) ([]netip.Addr, error) {
		time.Sleep(10 * time.Millisecond)
		return simtest.ParseAddrs("10.0.0.1"), nil
	})
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		time.Sleep(20 * time.Millisecond)
		return w.Dial(ctx, network, addr)
	}
	w.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { time.Sleep(40 * time.Millisecond); return nil }
	w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
		time.Sleep(80 * time.Millisecond)
		rw.(http.Flusher).Flush()
		simtest.After(160*time.Millisecond)(rw, r)
	})
}

func recorded(w *simtest.World, timeout time.Duration) (evenkeel.Summary, error) {
	var record evenkeel.Record
	ctx, cancel := context.WithTimeout(evenkeel.WithRecord(w.Context(), &record), timeout)
	defer cancel()
	_, _, err := simtest.Fetch(w, simtest.Post(ctx))
	time.Sleep(time.Second) // the record's clock must have stopped
	return record.Summary(), err
}

func TestRecordSaysWhereTheTimeWent(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		slowSteps(w, http2)
		const ms = time.Millisecond
		want := evenkeel.Summary{
			Delivery: evenkeel.Answered, Phase: evenkeel.PhaseDone, Attempts: 1, Addr: "10.0.0.1:443",
			DNS: 10 * ms, Connect: 20 * ms, TLS: 40 * ms, Waiting: 80 * ms, Receiving: 160 * ms,
			Protocol: "HTTP/1.1", ProtocolReason: "the server did not select HTTP/2",
		}
		if http2 {
			want.Protocol, want.ProtocolReason = "HTTP/2.0", "the server selected it"
		}
		for range 2 {
			if got, err := recorded(w, time.Minute); err != nil || got != want {
				w.Errorf("error %v\n got %+v\nwant %+v", err, got, want)
			}
			want.DNS, want.Connect, want.TLS, want.Reused = 0, 0, 0, true
		}
	})
}

func TestRecordNamesThePhaseThatTimedOut(t *testing.T) {
	for _, c := range []struct {
		timeout  time.Duration
		phase    evenkeel.Phase
		delivery evenkeel.Delivery
	}{
		{5, evenkeel.PhaseDNS, evenkeel.NotProcessed}, {25, evenkeel.PhaseConnect, evenkeel.NotProcessed},
		{50, evenkeel.PhaseTLS, evenkeel.NotProcessed}, {100, evenkeel.PhaseWaiting, evenkeel.MaybeProcessed},
		{200, evenkeel.PhaseReceiving, evenkeel.Answered},
	} {
		simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
			slowSteps(w, http2)
			timeout := c.timeout * time.Millisecond //nolint:durationcheck // the table is in milliseconds
			s, err := recorded(w, timeout)
			total := s.Queued + s.DNS + s.Connect + s.TLS + s.Sending + s.Waiting + s.Receiving
			if err != context.DeadlineExceeded || s.Phase != c.phase || s.Delivery != c.delivery || total != timeout {
				w.Errorf("after %v: error %v, %+v; want phase %q", timeout, err, s, c.phase)
			}
		})
	}
}

func TestRecordShowsQueueing(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", false, simtest.After(time.Second))
		go w.Get(simtest.SecureURL)
		time.Sleep(time.Millisecond)
		if s, _ := recorded(w, time.Second/2); s.Phase != evenkeel.PhaseQueued || s.Queued != time.Second/2 || s.Attempts != 0 {
			w.Errorf("%+v", s)
		}
	})
}

func TestRecordRemembersThatARedirectedRequestWasProcessed(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.Serve("10.0.0.1", false, http.RedirectHandler("https://10.9.9.9/", http.StatusSeeOther).ServeHTTP)
		var record evenkeel.Record
		_, err := (&http.Client{Transport: w}).Do(simtest.Post(evenkeel.WithRecord(w.Context(), &record)))
		if s := record.Summary(); err == nil || s.Delivery != evenkeel.MaybeProcessed || s.Phase != evenkeel.PhaseConnect {
			w.Errorf("error %v, %+v", err, s)
		}
	})
}

func TestLoggerHearsOfChangesOnly(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		var log bytes.Buffer
		w.Logger = slog.New(slog.NewTextHandler(&log, nil))
		hosts, _ := w.Fleet(2, true, simtest.SayOK)
		hosts[0].Refuse.Store(true)
		w.Steady(time.Second / 2)
		simtest.Within(w, "ejections", w.Origin().Ejections, 1, 1)
		if got := log.String(); !strings.Contains(got, `msg="address ejected" origin=https://svc.test:443 addr=10.0.0.1:443`) || strings.Count(got, "\n") != 2 {
			w.Errorf("want the ejection and the protocol, got:\n%s", got)
		}
	})
}

func TestRecordNeverTakesBackThatARequestMayHaveBeenProcessed(t *testing.T) {
	const unreachable = "https://10.9.9.9/"
	for name, first := range map[string]http.HandlerFunc{
		"answered":        simtest.SayOK,
		"cut off":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"still under way": simtest.After(time.Minute),
	} {
		simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
			w.Serve("10.0.0.1", http2, first)
			var record evenkeel.Record
			ctx := evenkeel.WithRecord(w.Context(), &record)
			send := func(url string) {
				_, _, _ = simtest.Fetch(w, simtest.NewRequest(ctx, "POST", url, io.LimitReader(simtest.Endless{}, 4)))
			}
			send(unreachable)
			send(unreachable)
			if got := record.Summary().Delivery; got != evenkeel.NotProcessed {
				w.Errorf("two refused dials: %q", got)
			}
			go send(simtest.SecureURL)
			time.Sleep(time.Second)
			send(unreachable)
			if got := record.Summary().Delivery; got != evenkeel.MaybeProcessed {
				w.Errorf("after a request that was %s: %q", name, got)
			}
		})
	}
}

// An earlier request that is sent only after a later one has failed counts too.
func TestRecordCountsARequestThatItNoLongerDescribes(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		slowSteps(w, false)
		var record evenkeel.Record
		ctx := evenkeel.WithRecord(w.Context(), &record)
		go simtest.Fetch(w, simtest.Post(ctx)) //nolint:errcheck // The record shows it.
		time.Sleep(time.Millisecond)
		_, _, _ = simtest.Fetch(w, simtest.NewRequest(ctx, "POST", "https://10.9.9.9/", nil))
		time.Sleep(time.Second)
		if got := record.Summary().Delivery; got != evenkeel.MaybeProcessed {
			w.Errorf("delivery is %q", got)
		}
	})
}
