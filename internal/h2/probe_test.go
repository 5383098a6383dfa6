package h2

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// answerProbes acknowledges all that comes for a while, and returns its types.
func (s *script) answerProbes(length time.Duration) (probes []http2.FrameType) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		if f, ok := s.next(time.Until(end)); ok {
			probes = append(probes, f.Type)
			s.peer.Acknowledge(f)
		}
	}
	return probes
}

// slowCall has a request answered after a while, and returns the probes meanwhile.
func (s *script) slowCall(after time.Duration) []http2.FrameType {
	c := s.get()
	probes := s.answerProbes(after)
	s.peer.Reply(c.id, "late")
	c.yields("late", nil)
	return probes
}

func (s *script) wantProbes(got []http2.FrameType, want ...http2.FrameType) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Errorf("the probes are %v, want %v", got, want)
	}
}

func TestOneRequestGetsTwoProbes(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.get()
		s.wantProbes(s.answerProbes(time.Hour), http2.FramePing, http2.FramePing)
		// gRPC would hang up at a third PING without a reply.
		other := s.get()
		s.wantProbes(s.answerProbes(time.Hour), http2.FrameSettings, http2.FrameSettings)
		s.peer.Head(c.id, false, 200)
		for range 10 {
			s.peer.Data(c.id, false, []byte("event"))
			s.wantProbes(s.answerProbes(time.Minute))
		}
		s.stalled(false)
		s.peer.Reply(other.id, "at last")
		other.yields("at last", nil)
	})
}

func TestUsualSlownessIsNotProbed(t *testing.T) {
	for _, usual := range []time.Duration{700 * time.Millisecond, 8 * time.Second, 2 * time.Minute} {
		play(t, exchange.Settings{}, func(s *script) {
			s.slowCall(usual)
			for range 20 {
				s.wantProbes(s.slowCall(usual))
			}
			s.wantProbes(s.slowCall(usual+time.Second), http2.FramePing)
		})
	}
}

func TestProbesAreSpacedOut(t *testing.T) {
	for denied, gap := range map[bool]time.Duration{false: pingGap, true: settingsGap} {
		play(t, exchange.Settings{}, func(s *script) {
			s.mu.Lock()
			s.denyPings = denied
			s.mu.Unlock()
			probes, began := 0, time.Now()
			for range 200 { // Each slow reply is a surprise.
				probes += len(s.slowCall(0)) + len(s.slowCall(0)) + len(s.slowCall(600*time.Millisecond))
				if !denied {
					s.conn.Ping()
				}
				probes += len(s.answerProbes(time.Millisecond))
			}
			if due := int(time.Since(began) / gap); probes < due/2 || probes > due+2 {
				s.Errorf("%d probes in %v", probes, time.Since(began))
			}
		})
	}
}

func TestMeasuringDoesNotDelayAProbe(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.slowCall(0)
		s.conn.Ping()
		s.wantProbes(s.answerProbes(time.Millisecond), http2.FramePing)
		s.get()
		time.Sleep(1100 * time.Millisecond)
		s.stalled(true)
	})
}

func TestLongPollsDoNotHideSilenceFromTheImpatient(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		for range 3 {
			s.slowCall(time.Minute)
		}
		for range 20 {
			ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
			s.start(exchange.Attempt{Request: newRequest(ctx, "GET", nil)}).fails(exchange.Failed, "deadline exceeded")
			cancel()
		}
		s.stalled(true)
	})
}

func TestServerThatIgnoresPingsIsAlive(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.get()
		s.expect(http2.FramePing)
		s.wantProbes(s.answerProbes(time.Hour), http2.FrameSettings)
		s.stalled(false)
		s.peer.Reply(c.id, "at last")
		c.yields("at last", nil)
	})
}
