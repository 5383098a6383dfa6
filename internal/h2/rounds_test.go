package h2

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// makeBusy opens a stream, and has the conn think that replies come quickly.
func (s *script) makeBusy() {
	s.get()
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.gathering.target = 2
}

func TestBusyConnNoticesEveryCancelWithinARound(t *testing.T) {
	const half = roundEvery / 2
	for name, test := range map[string]struct {
		beforeHead, afterHead time.Duration // The latter is zero if no head comes.
		late                  time.Duration
	}{
		"before the head":                    {beforeHead: half, late: half},
		"long before the head":               {beforeHead: maxRounds*roundEvery + half},
		"in the body":                        {afterHead: half, late: half},
		"late in the body":                   {afterHead: maxRounds*roundEvery + half},
		"in a body whose head has been late": {beforeHead: maxRounds * roundEvery, afterHead: half},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{}, func(s *script) {
				s.makeBusy()
				ctx, cancel := context.WithCancel(s.Context())
				c := s.open(exchange.Attempt{Request: newRequest(ctx, "GET", nil)})
				time.Sleep(test.beforeHead)
				if test.afterHead > 0 {
					s.peer.Head(c.id, false, 200)
					c.response()
					time.Sleep(test.afterHead)
				}
				cancel()
				began := time.Now()
				s.expectReset(c.id, http2.ErrCodeCancel)
				if late := time.Since(began); late != test.late {
					s.Errorf("the reset took %v, want %v", late, test.late)
				}
				if test.afterHead == 0 {
					c.fails(exchange.Failed, "context canceled")
				} else if _, err := io.ReadAll(c.res.Body); err != context.Canceled {
					s.Errorf("the body gave %v", err)
				}
			})
		})
	}
}

// A strictContext is one that its owner uses again for something else.
type strictContext struct {
	context.Context
	t     *testing.T
	taken chan struct{}
}

func (c strictContext) Done() <-chan struct{} {
	c.t.Error("a quick exchange asked for the context's channel")
	return nil
}

func (c strictContext) Err() error {
	if isClosed(c.taken) {
		c.t.Error("the context was used after its caller had left")
	}
	return nil
}

func TestRoundsLeaveAContextAloneOnceItsCallerHasLeft(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.makeBusy()
		for _, whole := range []bool{true, false} {
			ctx := strictContext{context.Background(), s.T, make(chan struct{})}
			c := s.open(exchange.Attempt{Request: newRequest(ctx, "GET", nil), Reused: true})
			s.peer.Head(c.id, whole, 200)
			c.response().Body.Close()
			close(ctx.taken)
			time.Sleep(2 * roundEvery)
		}
		synctest.Wait()
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		if s.conn.rounds.alarm.set {
			s.Error("the rounds go on with no stream in them")
		}
	})
}
