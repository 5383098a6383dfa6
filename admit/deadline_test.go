package admit

import (
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/deadline"
)

// held serves r behind a gate that first holds it for so long, if at all. It
// returns the reply, and when the handler's context ended, or zero for never.
func held(r *http.Request, hold time.Duration, options ...Option) (w *httptest.ResponseRecorder, ended time.Duration) {
	start := time.Now()
	h := Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
			ended = time.Since(start)
		case <-time.After(time.Hour):
		}
	}), options...).(*handler)
	g := h.gate
	g.watching.Store(true)
	g.stopwatch.restart(start)
	g.activity = new(activity)
	g.runnable = func() int { return 0 }
	if hold > 0 {
		g.policy = policy{shedUntil: time.Hour, previous: time.Second}
		time.AfterFunc(hold, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.release(0)
		})
	}
	w = httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w, ended
}

func TestContextEndsWithTheCallersDeadline(t *testing.T) {
	on, all := Deadlines(), Exempt(func(*http.Request) bool { return true })
	in50 := http.Header{deadline.Envoy: {"50"}}
	for name, c := range map[string]struct {
		method          string
		header          http.Header
		options         []Option
		own, hold, want time.Duration
	}{
		"Envoy":              {header: in50, options: []Option{on, {}}, want: 50 * ms},
		"gRPC":               {header: http.Header{deadline.GRPC: {"2S"}}, options: []Option{on}, want: 2 * time.Second},
		"Connect":            {header: http.Header{deadline.Connect: {"7"}}, options: []Option{on}, want: 7 * ms},
		"a hold counts":      {header: in50, options: []Option{on}, hold: 30 * ms, want: 50 * ms},
		"it only shortens":   {header: in50, options: []Option{on}, own: 20 * ms, want: 20 * ms},
		"without the option": {header: in50},
		"without a header":   {options: []Option{on}},
		"malformed":          {header: http.Header{deadline.Envoy: {"soon"}}, options: []Option{on}},
		"exempt":             {header: http.Header{deadline.GRPC: {"0n"}}, options: []Option{on, all}},
		"an upgrade":         {header: http.Header{deadline.Envoy: {"50"}, "Upgrade": {"websocket"}}, options: []Option{on}},
		"a tunnel":           {method: http.MethodConnect, header: in50, options: []Option{on}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := httptest.NewRequest(c.method, "/", nil)
			r.Header = c.header
			if c.own > 0 {
				ctx, cancel := context.WithTimeout(t.Context(), c.own)
				defer cancel()
				r = r.WithContext(ctx)
			}
			if w, ended := held(r, c.hold, c.options...); w.Code != http.StatusOK || ended != c.want {
				t.Errorf("%s: status %d, and the context ended after %v, want %v", name, w.Code, ended, c.want)
			}
		})
	}
}

func TestExpiredRequestNeverStarts(t *testing.T) {
	for timeout, hold := range map[string]time.Duration{"0m": 0, "20m": 30 * ms} {
		synctest.Test(t, func(t *testing.T) {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.Header.Set(deadline.GRPC, timeout)
			observed, before := 0, ReadStats()
			w, _ := held(r, hold, Deadlines(), OnRefuse(func(*http.Request) { observed++ }))
			if w.Code != http.StatusGatewayTimeout || w.Header().Get(RefusedHeader) != "deadline" || w.Header()["Retry-After"] != nil {
				t.Errorf("%s: status %d with %v", timeout, w.Code, w.Header())
			}
			if got, want := ReadStats(), (Stats{before.Overload, before.Deadline + 1}); got != want || observed != 1 {
				t.Errorf("%s: observed %d times with stats %+v, want once with %+v", timeout, observed, got, want)
			}
		})
	}
}

func TestDeadlineLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "name")
	_, _ = io.WriteString(file, "content")
	form.Close()
	r := httptest.NewRequest(http.MethodPost, "/", &body)
	r.Header = http.Header{"Content-Type": {form.FormDataContentType()}, deadline.GRPC: {"1H"}}

	var during []os.DirEntry
	Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(0)
		during, _ = os.ReadDir(dir)
	}), Deadlines()).ServeHTTP(httptest.NewRecorder(), r)
	if after, _ := os.ReadDir(dir); len(during) != 1 || len(after) != 0 {
		t.Errorf("%d files during the request and %d after, want 1 and 0", len(during), len(after))
	}
}
