package simtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

func replicaIP(r *http.Request) string {
	return strings.TrimSuffix(r.Context().Value(http.LocalAddrContextKey).(fmt.Stringer).String(), ":443")
}

// failFirst lets fail deal with the first n requests, and echoes the bodies of the rest.
func failFirst(n int64, fail http.HandlerFunc) http.HandlerFunc {
	var calls atomic.Int64
	return func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if calls.Add(1) <= n {
			fail(rw, r)
		} else {
			_, _ = rw.Write(body)
		}
	}
}

func refuse(status int, header ...string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			rw.Header().Set(header[i], header[i+1])
		}
		rw.WriteHeader(status)
		fmt.Fprint(rw, "no")
	}
}

// status is that of the reply, whose body must be readable, or 0 for an error.
func (w *World) status(req *http.Request) int {
	w.Helper()
	resp, body, err := Fetch(w.Transport, req)
	if resp == nil {
		return 0
	}
	if err != nil || resp.StatusCode != http.StatusOK && body != "no" {
		w.Errorf("the body of a %d is %q, with error %v", resp.StatusCode, body, err)
	}
	return resp.StatusCode
}

func (w *World) getWith(o evenkeel.Options) *http.Request {
	return NewRequest(evenkeel.WithOptions(w.Context(), o), "GET", SecureURL, nil)
}

func TestWhatIsRetried(t *testing.T) {
	abort := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		fail          http.HandlerFunc
		method        string
		keyed, stream bool
		want          int
	}{
		"429":              {fail: refuse(429), method: "GET", want: 200},
		"502":              {fail: refuse(502), method: "DELETE", want: 200},
		"503":              {fail: refuse(503), method: "PUT", want: 200},
		"504":              {fail: refuse(504), method: "GET", want: 200},
		"500":              {fail: refuse(500), method: "GET", want: 500},
		"a reset":          {fail: abort, method: "PUT", want: 200},
		"POST":             {fail: refuse(503), method: "POST", want: 503},
		"POST after 429":   {fail: refuse(429), method: "POST", want: 429},
		"POST after reset": {fail: abort, method: "POST"},
		"POST with a key":  {fail: refuse(503), method: "POST", keyed: true, want: 200},
		"a stream":         {fail: refuse(503), method: "PUT", stream: true, want: 503},
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.Retries = 1
				h := w.Serve("10.0.0.1", http2, failFirst(1, c.fail))
				req, spy := NewRequest(w.Context(), c.method, SecureURL, strings.NewReader("data")), &SpyBody{Reader: strings.NewReader("data")}
				req.Body = spy
				if c.stream {
					req.GetBody = nil
				}
				if c.keyed {
					req.Header.Set("Idempotency-Key", "1")
				}
				resp, body, err := Fetch(w.Transport, req)
				status, attempts := 0, int64(1)
				if err == nil {
					status = resp.StatusCode
				}
				if c.want == 200 {
					attempts = 2
				}
				if status != c.want || status == 200 && body != "data" || status > 200 && body != "no" {
					w.Errorf("got %d %q, error %v; want %d", status, body, err, c.want)
				}
				Within(w, "retries", int64(w.Origin().Retries), attempts-1, attempts-1)
				Within(w, "attempts", h.Requests.Load(), attempts, attempts)
				Within(w, "closes of the body", spy.Closes.Load(), 1, 1)
			})
		})
	}
}

func TestUnsentStreamIsRetriedWhateverItsMethod(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Retries = 5
		h := w.Serve("10.0.0.1", http2, failFirst(0, nil))
		h.Refuse.Store(true)
		time.AfterFunc(20*ms, func() { h.Refuse.Store(false) })
		spy := &SpyBody{Reader: strings.NewReader("data")}
		if _, body, err := Fetch(w.Transport, NewRequest(w.Context(), "POST", SecureURL, spy)); body != "data" {
			w.Errorf("got %q, error %v", body, err)
		}
		Within(w, "failures to connect", w.Origin().Failures[evenkeel.CauseConnect], 1, 3)
		Within(w, "closes of the body", spy.Closes.Load(), 1, 1)
	})
}

func TestOptionsOverruleRetries(t *testing.T) {
	for _, c := range []struct{ transport, option, attempts int }{{0, 0, 1}, {2, 0, 3}, {2, -1, 1}, {0, 3, 4}, {3, 1, 2}, {-1, 0, 1}} {
		InWorld(t, func(w *World) {
			w.Retries = c.transport
			h := w.Serve("10.0.0.1", false, refuse(503))
			Within(w, "status", w.status(w.getWith(evenkeel.Options{Retries: c.option})), 503, 503)
			Within(w, fmt.Sprint("attempts with ", c), int(h.Requests.Load()), c.attempts, c.attempts)
			Within(w, "conns", h.Conns.Load(), 1, 1)
		})
	}
}

func TestEachRetryGoesToAnotherAddress(t *testing.T) {
	for name, o := range map[string]evenkeel.Options{"plain": {Retries: 3}, "with a key": {Retries: 3, Affinity: "a"}} {
		for _, limit := range []int{0, 1} {
			t.Run(fmt.Sprint(name, ", limit ", limit), func(t *testing.T) {
				InBothProtocols(t, func(w *World, http2 bool) {
					w.MaxConnsPerHost = limit
					hosts, _ := w.Fleet(4, http2, failFirst(3, refuse(503)))
					Within(w, "status", w.status(w.getWith(o)), 200, 200)
					for _, h := range hosts {
						Within(w, "attempts at one replica", h.Requests.Load(), 1, 1)
					}
				})
			})
		}
	}
}

func TestRetryDoesNotMoveASerialCaller(t *testing.T) {
	for single, want := range map[bool]int64{false: 5, true: 6} {
		InWorld(t, func(w *World) {
			w.Retries, w.DisableBalancing = 1, single
			hosts, _ := w.Fleet(2, false, failFirst(1, refuse(503)))
			Within(w, "attempts at the first replica", w.servedByGets(5, hosts)[0], want, want)
		})
	}
}

func (w *World) servedByGets(n int, hosts []*Host) (got []int64) {
	for range n {
		w.Get(SecureURL)
	}
	for _, h := range hosts {
		got = append(got, h.Requests.Load())
	}
	return got
}

func TestRetryAfter(t *testing.T) {
	const date = "Mon, 04 May 2026 10:00:"
	for name, c := range map[string]struct {
		header        []string
		timeout, wait time.Duration
		want          int
	}{
		"seconds":            {[]string{"Retry-After", "2"}, time.Minute, 2 * time.Second, 200},
		"30 s":               {[]string{"Retry-After", "30"}, time.Minute, 30 * time.Second, 200},
		"over 30 s":          {[]string{"Retry-After", "31"}, time.Minute, 0, 503},
		"huge":               {[]string{"Retry-After", "99999999999999999999999"}, time.Minute, 0, 503},
		"past the deadline":  {[]string{"Retry-After", "2"}, time.Second, 0, 503},
		"the server's clock": {[]string{"Retry-After", date + "07 GMT", "Date", date + "04 GMT"}, time.Minute, 3 * time.Second, 200},
		"a past date":        {[]string{"Retry-After", date + "01 GMT", "Date", date + "04 GMT"}, time.Minute, 0, 200},
		"malformed":          {[]string{"Retry-After", "-3"}, time.Minute, 0, 200},
		"no time to pause":   {nil, 4 * ms, 0, 503},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				w.Retries = 1
				w.Serve("10.0.0.1", true, failFirst(1, refuse(503, c.header...)))
				ctx, cancel := context.WithTimeout(w.Context(), c.timeout)
				defer cancel()
				start := time.Now()
				Within(w, "status", w.status(NewRequest(ctx, "GET", SecureURL, nil)), c.want, c.want)
				if c.want == 200 {
					Within(w, "time", time.Since(start), c.wait+5*ms, c.wait+15*ms)
				} else {
					Within(w, "time", time.Since(start), 0, 0)
				}
			})
		})
	}
}

func TestCancelEndsTheWaitForARetry(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Retries = 1
		w.Serve("10.0.0.1", false, refuse(429, "Retry-After", "20"))
		var record evenkeel.Record
		ctx, cancel := context.WithCancel(evenkeel.WithRecord(w.Context(), &record))
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, _, err := Fetch(w.Transport, NewRequest(ctx, "GET", SecureURL, nil))
		if s := record.Summary(); !errors.Is(err, context.Canceled) || s.Delivery != evenkeel.MaybeProcessed || s.Cause != evenkeel.CauseCanceled {
			w.Errorf("error %v, with %+v", err, s)
		}
		Within(w, "time", time.Since(start), time.Second, time.Second)
	})
}

func TestRetriesStayInTheBudget(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Retries = 3
		h := w.Serve("10.0.0.1", http2, refuse(503))
		for range 1000 {
			Within(w, "status", w.status(w.getWith(evenkeel.Options{})), 503, 503)
		}
		Within(w, "attempts for 1,000 requests", h.Requests.Load(), 1190, 1211)
		o := w.Origin()
		Within(w, "requests", o.Requests, 1000, 1000)
		Within(w, "retries", int64(o.Retries), h.Requests.Load()-1000, h.Requests.Load()-1000)
		Within(w, "retries denied", o.RetriesDenied, 990, 1000)
	})
}

func TestAttemptTimeout(t *testing.T) {
	for _, hedge := range []bool{false, true} {
		InBothProtocols(t, func(w *World, http2 bool) {
			w.SendDeadline, w.Hedge = true, hedge
			w.Fleet(2, http2, func(rw http.ResponseWriter, r *http.Request) {
				if replicaIP(r) == "10.0.0.1" {
					<-w.Over
				}
				rw.(http.Flusher).Flush()
				time.Sleep(time.Minute)
				echoDeadline(rw, r)
			})
			var record evenkeel.Record
			req := w.getWith(evenkeel.Options{AttemptTimeout: time.Second})
			_, _, err := Fetch(w.Transport, req.WithContext(evenkeel.WithRecord(req.Context(), &record)))
			if !errors.Is(err, context.DeadlineExceeded) || record.Summary().Cause != evenkeel.CauseTimeout {
				w.Errorf("error %v, of cause %q", err, record.Summary().Cause)
			}
			start := time.Now()
			if _, body, err := Fetch(w.Transport, w.getWith(evenkeel.Options{AttemptTimeout: time.Second, Retries: 1})); body != "1000" {
				w.Errorf("a slow body after a timely head is %q, with error %v", body, err)
			}
			Within(w, "time", time.Since(start)-time.Minute, time.Second, time.Second+15*ms)
		})
	}
}

func TestRetryLeavesAnAddressWhoseDialHangs(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, _ := w.Fleet(2, http2, SayOK)
		hosts[0].Silent.Store(true)
		req := NewRequest(evenkeel.WithOptions(w.Context(), evenkeel.Options{AttemptTimeout: 50 * ms, Retries: 1}), "POST", SecureURL, nil)
		Within(w, "status", w.status(req), 200, 200)
	})
}

func TestOptionsOverruleBodyIdleTimeout(t *testing.T) {
	for _, c := range []struct {
		transport, option time.Duration
		cut               bool
	}{{0, time.Second, true}, {time.Second, 0, true}, {time.Second, -1, false}, {time.Second, time.Hour, false}} {
		InWorld(t, func(w *World) {
			w.BodyIdleTimeout = c.transport
			w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
				rw.(http.Flusher).Flush()
				After(time.Minute)(rw, r)
			})
			if _, _, err := Fetch(w.Transport, w.getWith(evenkeel.Options{BodyIdleTimeout: c.option})); errors.Is(err, context.DeadlineExceeded) != c.cut {
				w.Errorf("%+v: error %v", c, err)
			}
		})
	}
}

func TestRetriedUploadIsStillWatched(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Retries, w.BodyIdleTimeout = 1, 400*ms
		w.Fleet(2, false, func(rw http.ResponseWriter, r *http.Request) {
			if replicaIP(r) == "10.0.0.2" {
				<-w.Over
			}
			_, _ = r.Body.Read(make([]byte, 1))
			refuse(503)(rw, r)
		})
		w.delayDials(always(200 * ms)) // The watch looks at the body while the retry waits.
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		req := NewRequest(ctx, "PUT", SecureURL, Endless{})
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(Endless{}), nil }
		if _, _, err := Fetch(w.Transport, req); err == nil || !strings.Contains(err.Error(), "BodyIdleTimeout") {
			w.Errorf("error %v", err)
		}
	})
}

func TestMaxPendingPerHost(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.MaxPendingPerHost = 3
		h := w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			rw.(http.Flusher).Flush()
			After(time.Minute)(rw, r)
		})
		get := func() { Within(w, "status", w.status(w.getWith(evenkeel.Options{})), 200, 200) }
		go Together(3, get)
		synctest.Wait()
		spy := &SpyBody{Reader: Endless{}}
		err := wantCause(w, NewRequest(w.Context(), "POST", SecureURL, spy), evenkeel.CauseTooManyPending)
		if !errors.Is(err, evenkeel.ErrTooManyPending) || spy.Closes.Load() != 1 {
			w.Errorf("error %v, with the body closed %d times", err, spy.Closes.Load())
		}
		if o := w.Origin(); o.Requests != 4 || o.Failures[evenkeel.CauseTooManyPending] != 1 {
			w.Errorf("%d requests, with failures %v", o.Requests, o.Failures)
		}
		// Another host has its own count.
		Within(w, "status", w.status(NewRequest(w.Context(), "GET", "https://proxy.test/", nil)), 200, 200)

		// Neither a reply's body nor a request that has failed holds a place.
		for range 4 {
			if err := w.Try("GET", SecureURL, ms); !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("error %v", err)
			}
		}
		go Together(3, get)
		time.Sleep(2 * time.Second)
		Together(3, get)
		Within(w, "requests served", h.Requests.Load(), 10, 14)
	})
}

func (w *World) proxied(r proxyctx.Request) (*proxyctx.Context, *http.Request) {
	ctx := &proxyctx.Context{Context: w.Context(), Request: r}
	return ctx, NewRequest(ctx, "GET", SecureURL, nil)
}

func TestProxyMayHeedRefusals(t *testing.T) {
	for _, c := range []struct {
		fail          http.HandlerFunc
		want, retried int
	}{{refuse(429), 429, 0}, {refuse(503, "Retry-After", "0"), 503, 0}, {refuse(503), 200, 1}} {
		InWorld(t, func(w *World) {
			w.Serve("10.0.0.1", false, failFirst(1, c.fail))
			ctx, req := w.proxied(proxyctx.Request{Retries: 2, HeedRefusals: true})
			Within(w, "status", w.status(req), c.want, c.want)
			Within(w, "retries", ctx.Retried, c.retried, c.retried)
		})
	}
}

func TestProxySharesAPendingLimitBetweenTransports(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, After(time.Second))
		other := w.Clone()
		defer other.Close()
		var pending atomic.Int64
		_, first := w.proxied(proxyctx.Request{Pending: &pending, MaxPending: 1})
		go w.status(first)
		synctest.Wait()
		for limit := 1; limit <= 2; limit++ {
			_, req := w.proxied(proxyctx.Request{Pending: &pending, MaxPending: limit})
			if _, _, err := Fetch(other, req); errors.Is(err, evenkeel.ErrTooManyPending) != (limit == 1) {
				w.Errorf("with a limit of %d, the error is %v", limit, err)
			}
		}
		synctest.Wait()
		Within(w, "pending", pending.Load(), 0, 0)
	})
}

func TestProxysDueIsSentAndCutsNothing(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Minute)
			echoDeadline(rw, r)
		})
		for send, want := range map[bool]string{true: "300", false: ""} {
			_, req := w.proxied(proxyctx.Request{Due: time.Now().Add(300 * ms), SendDeadline: send})
			if _, got, err := Fetch(w.Transport, req); got != want || err != nil {
				w.Errorf("the server was told %q, want %q; error %v", got, want, err)
			}
		}
	})
}

func TestCallersDeadlineIsNotHeldAgainstAnAddress(t *testing.T) {
	for _, callers := range []bool{false, true} {
		for _, patience := range []time.Duration{100 * ms, time.Second} { // The proxy gives up, or else the server does.
			InWorld(t, func(w *World) {
				w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
					time.Sleep(101 * ms)
					refuse(504)(rw, r)
				})
				ctx, req := w.proxied(proxyctx.Request{Due: time.Now().Add(100 * ms), CallersDue: callers})
				var cancel func()
				ctx.Context, cancel = context.WithCancel(ctx.Context)
				defer time.AfterFunc(patience, cancel).Stop()
				w.status(req)
				if rate := w.Origin().Addresses[0].ErrorRate; (rate == 0) != callers {
					w.Errorf("the caller's own: %v, given up after %v: error rate %v", callers, patience, rate)
				}
			})
		}
	}
}
