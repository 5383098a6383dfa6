package server

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestOriginCountsWhatReachesIt(t *testing.T) {
	id := must(NewIdentity())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(id.Certificate)
	for _, major := range []int{1, 2} {
		srv := must(Origin.Start(t.Context(), child.Place{}, Listen{Identity: id, Ports: 2, HTTP2: major == 2}, Behavior{ReplyBytes: 300_000}))
		defer srv.Stop()
		if err := srv.Begin(time.Now(), 0); err != nil {
			t.Fatal(err)
		}
		transport := &http.Transport{ForceAttemptHTTP2: true, DisableKeepAlives: true, TLSClientConfig: &tls.Config{
			RootCAs: roots, ClientSessionCache: tls.NewLRUClientSessionCache(0),
		}}
		for _, number := range []string{"1", "2", "1"} {
			req := must(http.NewRequest(http.MethodPost, srv.URLs()[1], strings.NewReader("hello")))
			req.Header.Set(NumberHeader, number)
			resp := must(transport.RoundTrip(req))
			n := must(io.Copy(io.Discard, resp.Body))
			resp.Body.Close()
			if n != 300_000 || resp.ProtoMajor != major || resp.TLS.Version != tls.VersionTLS13 {
				t.Errorf("%d bytes by %s over TLS %x", n, resp.Proto, resp.TLS.Version)
			}
		}
		got := must(srv.End()).Last()
		if got.Accepted != 3 || got.Full != 1 || got.Resumed != 2 || got.Repeats != 1 || got.BodyBytes != 15 ||
			got.Requests[0] != 0 || got.Requests[1] != 3 {
			t.Errorf("HTTP/%d: %+v", major, got)
		}
	}
}

func TestABodyIsCountedBeforeItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := &Site{shared: new(counters)}
		body, feed := io.Pipe()
		defer feed.Close()
		go newOrigin(Behavior{}, site).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/", body))
		_, _ = feed.Write([]byte("hello"))
		synctest.Wait()
		if got := site.shared.bodyBytes.Load(); got != 5 {
			t.Errorf("counted %d bytes of 5", got)
		}
	})
}

func TestThinkTimesFollowTheBehavior(t *testing.T) {
	const draws = 20000
	b := Behavior{ThinkMin: time.Millisecond, ThinkMax: 2 * time.Millisecond, SlowShare: 0.03, SlowBy: time.Second, FirstSiteFactor: 10}
	for index, factor := range []time.Duration{10, 1} {
		o, slow := newOrigin(b, &Site{Index: index}), 0.0
		for range draws {
			d := o.think() / factor
			if d > time.Second {
				d, slow = d-time.Second, slow+1
			}
			if d < b.ThinkMin || d > b.ThinkMax {
				t.Fatalf("site %d thought for %v", index, d)
			}
		}
		if math.Abs(slow/draws-b.SlowShare) > 0.004 {
			t.Errorf("site %d: %v of %d were slow", index, slow, draws)
		}
	}
}

func TestHeldRepliesLeaveAtTheEndOfTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := &Site{shared: new(counters)}
		site.shared.run.Store(&schedule{Start: time.Now()})
		o := newOrigin(Behavior{HoldFrom: 2 * time.Second, HoldUntil: 5 * time.Second}, site)
		const s = time.Second
		for _, c := range []struct{ asked, answered time.Duration }{{s, s}, {3 * s, 5 * s}, {6 * s, 6 * s}} {
			time.Sleep(c.asked - site.Elapsed())
			o.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			if got := site.Elapsed(); got != c.answered {
				t.Errorf("asked at %v, answered at %v", c.asked, got)
			}
		}
	})
}

func TestSilenceSendsNotEvenAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		silent := new(atomic.Bool)
		silent.Store(true)
		go func() {
			c := silenceableConn{near, silent}
			_, _ = c.Write([]byte("hello"))
			c.Close()
		}()
		_ = far.SetReadDeadline(time.Now().Add(time.Hour))
		if n, err := far.Read(make([]byte, 1)); !os.IsTimeout(err) {
			t.Errorf("read %d bytes, %v", n, err)
		}
	})
}
