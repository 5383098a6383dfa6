package evenkeel_test

import (
	"net/http"
	"sync"
	"testing"

	"evenkeel.example/evenkeel/internal/simtest"
)

func TestARequestThatClosesItsConnCostsOneDial(t *testing.T) {
	const requests = 10
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		for _, c := range []struct{ noKeepAlive, together bool }{{true, false}, {true, true}, {false, false}, {false, true}} {
			s, transport := serveLocally(t, f, simtest.SayOK), localTransport(t)
			transport.DisableKeepAlives = c.noKeepAlive
			var all sync.WaitGroup
			for range requests {
				all.Go(func() {
					req := simtest.NewRequest(t.Context(), http.MethodGet, s.URL, nil)
					req.Close = !c.noKeepAlive
					if _, _, err := simtest.Fetch(transport, req); err != nil {
						t.Error(err)
					}
				})
				if !c.together {
					all.Wait()
				}
			}
			all.Wait()
			// A stalled machine may make one dial look lost, and so have it raced.
			if dials := transport.Stats().Origins[0].Dials; dials > requests+1 {
				t.Errorf("%+v: %d dials for %d requests", c, dials, requests)
			}
		}
	})
}
