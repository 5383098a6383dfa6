package simtest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

const deadlineField = "X-Envoy-Expected-Rq-Timeout-Ms"

func echoDeadline(rw http.ResponseWriter, r *http.Request) {
	fmt.Fprint(rw, strings.Join(r.Header[deadlineField], " and "))
}

func TestSendDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		off         bool
		timeout     time.Duration
		given, want string
	}{
		"off":                    {off: true, timeout: time.Second},
		"no deadline":            {},
		"less the wait":          {timeout: time.Second, want: "960"},
		"rounded up":             {timeout: 40*ms + time.Microsecond, want: "1"},
		"a shorter value stands": {timeout: time.Second, given: "70", want: "70"},
		"a longer one does not":  {timeout: time.Second, given: "7000", want: "960"},
		"nor does zero":          {timeout: time.Second, given: "0", want: "960"},
		"nor a malformed one":    {timeout: time.Second, given: "soon", want: "960"},
		"only the request's own": {given: "7000", want: "7000"},
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.SendDeadline = !c.off
				w.Serve("10.0.0.1", http2, echoDeadline)
				w.delayDials(always(40 * ms))
				ctx := w.Context()
				if c.timeout > 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, c.timeout)
					defer cancel()
				}
				req := NewRequest(ctx, "GET", SecureURL, nil)
				if c.given != "" {
					req.Header.Set(deadlineField, c.given)
				}
				if _, got, err := Fetch(w.Transport, req); got != c.want || err != nil {
					w.Errorf("the server was told %q, want %q; error %v", got, c.want, err)
				}
				if got := req.Header.Get(deadlineField); got != c.given {
					w.Errorf("the caller's header became %q", got)
				}
			})
		})
	}
}

func TestLapsedDeadlineIsNotSent(t *testing.T) {
	InWorld(t, func(w *World) {
		w.SendDeadline = true
		w.Serve("10.0.0.1", false, echoDeadline)
		req := NewRequest(detached{w.Context(), time.Now().Add(-time.Second)}, "GET", SecureURL, nil)
		if _, got, err := Fetch(w.Transport, req); got != "" || err != nil {
			w.Errorf("the server was told %q; error %v", got, err)
		}
	})
}
