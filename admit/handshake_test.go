package admit

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A track is a pacer whose laps end when the test says so.
type track struct {
	*pacer
	end chan struct{}

	mu    sync.Mutex
	order []int // handshakes that have had their turn since the last look
}

func newTrack() *track {
	k := &track{end: make(chan struct{})}
	k.pacer = newPacer(process{
		lap:      func() { <-k.end },
		cpu:      func() time.Duration { return 0 },
		activity: new(activity),
	})
	return k
}

// endLap ends a lap that had no room for more handshakes.
func (k *track) endLap() {
	k.activity.mark(time.Now())
	time.Sleep(handshakeBudget)
	k.end <- struct{}{}
}

// hello starts handshakes numbered from 0, in order.
func (k *track) hello(ctx context.Context, n int) {
	for i := range n {
		go func() {
			if k.wait(ctx) == nil {
				k.mu.Lock()
				defer k.mu.Unlock()
				k.order = append(k.order, i)
			}
		}()
		synctest.Wait()
	}
}

func (k *track) expect(t *testing.T, first, n int) {
	t.Helper()
	synctest.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.order) != n || slices.Min(k.order) != first || slices.Max(k.order) != first+n-1 {
		t.Errorf("turns went to %v, want %d from %d", k.order, n, first)
	}
	k.order = nil
}

func TestHandshakesTakeTurnsOldestFirstThenNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, n := newTrack(), minTurns
		defer close(k.end)
		k.hello(t.Context(), 4*n)
		k.expect(t, 0, n)
		k.endLap()
		k.expect(t, n, n)
		time.Sleep(newestFirstAfter + ms)
		k.endLap()
		k.expect(t, 3*n, n)
		k.endLap()
		k.expect(t, 2*n, n)
	})
}

func TestTurnsFollowTheLengthOfLaps(t *testing.T) {
	for _, test := range []struct {
		name        string
		turns, used int
		lap         lapTime
		want        int
	}{
		{"a short lap doubles them", 16, 16, lapTime{own: ms / 10}, 32},
		{"unused turns earn none", 16, 3, lapTime{own: ms / 10}, 16},
		{"a long lap cuts them to fit", 64, 64, lapTime{own: 4 * handshakeBudget}, 16},
		{"some always remain", 64, 64, lapTime{own: time.Second}, minTurns},
		{"a job's time is no reason for fewer", 16, 16, lapTime{length: 60 * ms, own: 20 * ms, allowance: 80 * ms}, 32},
	} {
		if got := nextTurns(test.turns, test.used, test.lap); got != test.want {
			t.Errorf("%s: %d turns, want %d", test.name, got, test.want)
		}
	}
}

func TestTurnsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newTrack()
		defer close(k.end)
		k.turns, k.stopwatch.start = 100, time.Now()
		time.Sleep(turnsExpiry + ms)
		k.hello(t.Context(), 10)
		k.expect(t, 0, minTurns)
	})
}

func TestHandshakeThatGivesUpUsesNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, n := newTrack(), minTurns
		defer close(k.end)
		ctx, cancel := context.WithCancel(t.Context())
		k.hello(ctx, 2*n)
		k.expect(t, 0, n)
		cancel()
		start := time.Now()
		if err := k.wait(t.Context()); !errors.Is(err, errHandshakeRefused) || time.Since(start) != handshakePatience {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		k.hello(t.Context(), n)
		k.endLap()
		k.expect(t, 0, n)
	})
}

// A muteConn lets a client send its ClientHello, and nothing after it.
type muteConn struct {
	net.Conn
}

func (c muteConn) Read(b []byte) (int, error) {
	_, _ = c.Conn.Read(b) // The server has taken its turn.
	return 0, io.EOF
}

func (muteConn) Close() error { return nil }

func TestStalledHandshakesDelayNobody(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			var hellos atomic.Int64
			server := httptest.NewUnstartedServer(http.NotFoundHandler())
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.EnableHTTP2 = proto == "HTTP/2.0"
			server.TLS = PaceHandshakes(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				hellos.Add(1)
				return nil, nil
			}})
			server.StartTLS()
			defer server.Close()

			stalled := 2 * minTurns
			for i := range 2 * stalled {
				conn, err := net.Dial("tcp", server.Listener.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				if i < stalled { // The others stall before their ClientHello.
					_ = tls.Client(muteConn{conn}, &tls.Config{ServerName: "example.com"}).Handshake()
				}
			}
			resp, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			_ = resp.Body.Close()
			if resp.Proto != proto || hellos.Load() != int64(stalled+1) {
				t.Errorf("%s after %d hellos, want %s after %d", resp.Proto, hellos.Load(), proto, stalled+1)
			}
		})
	}
}

func TestPaceHandshakesCopiesTheConfig(t *testing.T) {
	config := &tls.Config{MinVersion: tls.VersionTLS13}
	if paced := PaceHandshakes(config); config.GetConfigForClient != nil || paced.MinVersion != tls.VersionTLS13 {
		t.Error("the original was changed, or its settings were lost")
	}
	if PaceHandshakes(nil).GetConfigForClient == nil {
		t.Error("a nil config is not paced")
	}
}
