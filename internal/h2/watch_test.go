package h2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestSilentPeerStallsThenDies(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.get()
		began := time.Now()
		s.expect(http2.FramePing)
		if !s.conn.Status().Pinging || !slices.Equal(s.told().asked, []exchange.Ping{exchange.Probe}) {
			s.Errorf("status %+v, asked for %v", s.conn.Status(), s.told().asked)
		}
		time.Sleep(620 * time.Millisecond) // two retransmissions
		s.stalled(false)
		time.Sleep(time.Until(began.Add(1100 * time.Millisecond)))
		s.stalled(true)
		c.fails(exchange.Unanswered, "http2: client connection lost")
		if took := time.Since(began); took.Truncate(time.Second) != probeTimeout {
			s.Errorf("that took %v", took)
		}
		s.closedFor(exchange.Dead)
	})
}

func TestShortDeadlinesDoNotHideSilence(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		for range 22 {
			ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
			s.start(exchange.Attempt{Request: newRequest(ctx, "GET", nil)}).fails(exchange.Failed, "deadline exceeded")
			cancel()
		}
		s.stalled(true)
		s.check(s.peer.WriteWindowUpdate(0, 1))
		s.stalled(false)
		time.Sleep(time.Hour)
		s.stillWorks()
	})
}

func TestServerThatNeverGreets(t *testing.T) {
	playCold(t, exchange.Settings{}, func(s *script) {
		time.Sleep(1500 * time.Millisecond)
		s.stalled(true)
		time.Sleep(probeTimeout)
		s.closedFor(exchange.Dead)
	})
}

func TestQuietStreamLearnsOfADeadPeer(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.download()
		began := time.Now()
		if c.yields("", errLost); time.Since(began) > quietProbe+probeTimeout {
			s.Errorf("that took %v", time.Since(began))
		}
	})
}

func TestBusyServerKeepsItsRequests(t *testing.T) {
	busy := func(s *script) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.serverBusy = true
	}
	play(t, exchange.Settings{}, func(s *script) {
		busy(s)
		c := s.get()
		time.Sleep(time.Hour)
		s.stalled(true)
		s.peer.Reply(c.id, "at last")
		c.yields("at last", nil)
		s.stalled(false)
	})
	for want, config := range map[time.Duration]http.HTTP2Config{
		5 * time.Second:  {PingTimeout: 5 * time.Second},
		75 * time.Second: {SendPingTimeout: time.Minute},
	} {
		play(t, exchange.Settings{HTTP2: config}, func(s *script) {
			busy(s)
			began := time.Now()
			s.get().fails(exchange.Unanswered, "http2: client connection lost")
			if took := time.Since(began).Round(time.Second); took != want {
				s.Errorf("with %+v that took %v", config, took)
			}
		})
	}
}

func TestSlowFrameIsNotSilence(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.download()
		for _, b := range []byte("\x00\x00\x02\x00\x01\x00\x00\x00\x01ok") {
			time.Sleep(20 * time.Second)
			_, _ = s.peer.Conn.Write([]byte{b})
		}
		c.yields("ok", nil)
	})
}

func TestSlowUploadIsNotSilence(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.clog(s.Context())
		for f, ok := s.next(time.Second); !f.End; f, ok = s.next(time.Second) {
			if !ok {
				s.Fatal("the upload stopped")
			}
			time.Sleep(100 * time.Millisecond)
		}
		s.peer.Reply(1, "stored")
		c.yields("stored", nil)
	})
}

func TestHeldUpUploadGetsLongerToAnswer(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		began := time.Now()
		s.clog(s.Context()).fails(exchange.Unanswered, "http2: client connection lost")
		if took := time.Since(began).Round(time.Second); took != uploadProbeTimeout {
			s.Errorf("that took %v", took)
		}
	})
}

func TestBlockedWrite(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		other := s.get()
		ctx, cancel := context.WithCancel(s.Context())
		c := s.clog(ctx)
		for range 10 { // the server talks, but does not read
			time.Sleep(100 * time.Millisecond)
			s.check(s.peer.WritePing(false, [8]byte{}))
		}
		s.stalled(true)
		s.peer.Reply(other.id, "read")
		other.yields("read", nil)
		cancel()
		c.fails(exchange.Failed, "context canceled")
		s.sent()
		s.stalled(false)
		s.stillWorks()
	})
}

func TestUsersTimeouts(t *testing.T) {
	play(t, exchange.Settings{HTTP2: http.HTTP2Config{WriteByteTimeout: 100 * time.Millisecond}}, func(s *script) {
		c := s.clog(s.Context())
		for range 50 {
			time.Sleep(90 * time.Millisecond)
			_, err := io.CopyN(io.Discard, s.peer.Conn, 2*timedWrite)
			s.check(err)
		}
		began := time.Now()
		if err := c.fails(exchange.Unanswered, "timeout").err; !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != 100*time.Millisecond {
			s.Errorf("%v after %v", err, time.Since(began))
		}
	})
	play(t, exchange.Settings{HTTP2: http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: 100 * time.Millisecond}}, func(s *script) {
		began := time.Now()
		for range 4 {
			s.peer.Acknowledge(s.expect(http2.FramePing))
		}
		s.expect(http2.FramePing)
		if took := time.Since(began); took != 5*time.Minute {
			s.Errorf("five PINGs took %v", took)
		}
		time.Sleep(100 * time.Millisecond)
		s.closedFor(exchange.Dead)
	})
}

func TestNudges(t *testing.T) {
	const ms = time.Millisecond
	nudged := func(s *script) *call {
		a := s.attempt("GET", nil)
		a.Nudge = exchange.Nudge{After: 24 * ms, Every: 10 * ms, Times: 3}
		return s.open(a)
	}
	play(t, exchange.Settings{}, func(s *script) {
		began := time.Now()
		nudged(s)
		time.Sleep(ms)
		nudged(s) // near enough to share each PING
		var times []time.Duration
		last, _ := s.next(100 * ms)
		for f, ok := last, true; ok; f, ok = s.next(100 * ms) {
			last, times = f, append(times, time.Since(began))
		}
		if !slices.Equal(times, []time.Duration{24 * ms, 34 * ms, 44 * ms}) {
			s.Errorf("PINGs came at %v", times)
		}
		s.peer.Acknowledge(last)
		synctest.Wait()
		if l := s.told(); l.rtts[len(l.rtts)-1] != 100*ms || s.conn.Status().Pinging || l.asked[2] != exchange.NudgePing {
			s.Errorf("the keeper has %+v", l)
		}
	})
	play(t, exchange.Settings{}, func(s *script) {
		c := nudged(s)
		s.peer.Head(c.id, false, 200)
		s.expect(http2.FramePing) // the reply is not whole
		s.peer.Data(c.id, true, nil)
		time.Sleep(100 * ms)
		s.expectNothing()

		s.mu.Lock()
		s.denyPings = true
		s.mu.Unlock()
		nudged(s)
		time.Sleep(100 * ms)
		s.expectNothing()
	})
}
