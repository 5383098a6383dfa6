package h3_test

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel"
)

// curl/curl#19740. No request is even tried on QUIC, so none can be delayed.
func TestAdvertisedPortDiscardsEverything(t *testing.T) {
	for _, name := range []string{"at once", "after the handshake"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.udp.shut.Store(name == "at once")
			w.quicTLS.VerifyConnection = func(tls.ConnectionState) error { w.udp.shut.Store(true); return nil }
			t.Parallel()
			w.start().stayOnTCP("off for")
			if s := w.stats(); w.udp.packets.Load() == 0 || s.Retries > 0 || s.Queued > 1 {
				t.Errorf("%d packets; %+v", w.udp.packets.Load(), s)
			}
		})
	}
}

func TestBlockedInMidRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t).start()
	w.reach(3)
	w.udp.shut.Store(true)
	// A request that is caught on the path is sent again if it may be.
	if r := w.send(t.Context(), http.MethodGet, "/", nil); r.err != nil || r.ProtoMajor != 2 {
		t.Fatalf("got %+v", r)
	}
	w.stayOnTCP("")
	w.udp.shut.Store(false)
	w.reach(3)
}

// quic-go/quic-go#3372.
func TestServerRestartsOnTheSamePort(t *testing.T) {
	for name, key := range map[string]*quic.StatelessResetKey{"silently": nil, "with a reset": {1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.resetKey, w.transport.HTTP2 = key, &http.HTTP2Config{PingTimeout: 3 * time.Second}
			var arrivals atomic.Int64
			w.handler = func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/once" && r.ProtoMajor == 3 {
					arrivals.Add(1)
					<-r.Context().Done()
				} else if r.URL.Path == "/once" && arrivals.Load() > 0 {
					arrivals.Add(1)
				}
			}
			w.start().reach(3)

			var record evenkeel.Record
			done := make(chan reply)
			go func() {
				for {
					if r := w.send(evenkeel.WithRecord(t.Context(), &record), http.MethodPost, "/once", nil); r.err != nil || arrivals.Load() > 0 {
						done <- r
						return
					}
				}
			}()
			w.until("arrived", func() bool { return arrivals.Load() > 0 })
			w.udp.shut.Store(true)
			w.quic.Close() // with no word to its clients
			w.startQUIC()
			w.udp.shut.Store(false)

			// Other requests find that the conn is gone.
			w.until("recovered", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				r := w.send(ctx, http.MethodGet, "/", nil)
				w.must(r.err)
				return r.ProtoMajor == 3
			})
			if r := <-done; r.err == nil || arrivals.Load() != 1 || record.Summary().Delivery != evenkeel.MaybeProcessed {
				t.Errorf("%v after %d arrivals; %+v", r.err, arrivals.Load(), record.Summary())
			}
		})
	}
}
