package h2

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/memnet"
)

func TestSettling(t *testing.T) {
	playCold(t, exchange.Settings{}, func(s *script) {
		if got := s.conn.Status(); got.Streams != 100 || got.Settled {
			s.Errorf("before SETTINGS: %+v", got)
		}
		s.open(s.attempt("POST", zeros(1000))) // does not wait for them
		s.expectData(1000, true)
		time.Sleep(40 * time.Millisecond)
		s.announce(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 7}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 20})
		if got := s.told().seen; got.Streams != 7 || got.Settled {
			s.Errorf("before the acknowledgement: %+v", got)
		}
		s.check(s.peer.WriteWindowUpdate(0, 500_000-initialWindow))
		s.check(s.peer.WriteSettingsAck())
		s.check(s.peer.WriteWindowUpdate(0, 1000))
		synctest.Wait()
		l := s.told()
		if want := (exchange.Status{Streams: 7, Settled: true, Window: 500_000}); l.seen != want {
			s.Errorf("got %+v, want %+v", l.seen, want)
		}
		if len(l.rtts) != 1 || l.rtts[0].Round(time.Millisecond) != 40*time.Millisecond {
			s.Errorf("the round trips are %v", l.rtts)
		}
	})
	playCold(t, exchange.Settings{}, func(s *script) {
		s.announce()
		s.download()
		if got := s.conn.Status(); !got.Settled || got.Window != initialWindow {
			s.Errorf("after a response: %+v", got)
		}
	})
}

func TestAcknowledgementMayOvertakeTheOpeningWindow(t *testing.T) {
	const rtt, large = 40 * time.Millisecond, 1 << 20
	for _, want := range []int64{large, initialWindow} {
		playCold(t, exchange.Settings{}, func(s *script) {
			time.Sleep(rtt)
			s.announce(http2.Setting{ID: http2.SettingInitialWindowSize, Val: large})
			s.check(s.peer.WriteSettingsAck())
			time.Sleep(rtt / 2)
			if got := s.told().seen; got.Settled {
				s.Errorf("settled before the window could come: %+v", got)
			}
			if want == large {
				s.check(s.peer.WriteWindowUpdate(0, large-initialWindow))
			} else {
				time.Sleep(rtt)
			}
			synctest.Wait()
			if got := s.told().seen; !got.Settled || got.Window != want {
				s.Errorf("got %+v, want a settled window of %d", got, want)
			}
		})
	}
}

func TestUsersSettingsAreAnnounced(t *testing.T) {
	settings := exchange.Settings{MaxResponseHeaderBytes: 5000, HTTP2: http.HTTP2Config{
		MaxDecoderHeaderTableSize: 100, MaxReadFrameSize: 1 << 20, MaxReceiveBufferPerStream: 1000, MaxReceiveBufferPerConnection: 100_000,
	}}
	playCold(t, settings, func(s *script) {
		want := map[http2.SettingID]uint32{
			http2.SettingEnablePush: 0, http2.SettingHeaderTableSize: 100, http2.SettingMaxFrameSize: 1 << 20,
			http2.SettingInitialWindowSize: 1000, http2.SettingMaxHeaderListSize: 5320,
		}
		if !reflect.DeepEqual(s.greeting[0].Settings, want) || s.greeting[1].Increment != 100_000-initialWindow {
			s.Errorf("the greeting is %+v", s.greeting)
		}
	})
}

func TestSlotThatNoLongerExistsIsStale(t *testing.T) {
	for name, revoke := range map[string]func(*script){
		"limit lowered": func(s *script) { s.announce(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1}) },
		"GOAWAY":        func(s *script) { s.check(s.peer.WriteGoAway(1, http2.ErrCodeNo, nil)) },
		"closed":        func(s *script) { s.conn.Close(exchange.Surplus) },
	} {
		play(t, exchange.Settings{}, func(s *script) {
			s.get()
			revoke(s)
			synctest.Wait()
			body := newWatchedBody()
			a := s.attempt("POST", body)
			a.Trace = &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { s.Errorf("%s: a hook fired", name) }}
			s.start(a).fails(exchange.Stale, "http2: ")
			if <-body.closed; body.read {
				s.Errorf("%s: the body was read", name)
			}
			s.expectNothing()
		})
	}
}

func TestOutcomesOfResets(t *testing.T) {
	var counted []string
	config := http.HTTP2Config{CountError: func(kind string) { counted = append(counted, kind) }}
	play(t, exchange.Settings{HTTP2: config}, func(s *script) {
		c := s.get()
		s.check(s.peer.WriteRSTStream(c.id, http2.ErrCodeRefusedStream))
		c.fails(exchange.Refused, "stream error: stream ID 1; REFUSED_STREAM; received from peer")

		c = s.get()
		s.peer.Head(c.id, false, 100)
		s.check(s.peer.WriteRSTStream(c.id, http2.ErrCodeRefusedStream))
		c.fails(exchange.Failed, "REFUSED_STREAM")

		for _, code := range []http2.ErrCode{http2.ErrCodeProtocol, http2.ErrCodeNo, 0xbad} {
			c = s.get()
			s.check(s.peer.WriteRSTStream(c.id, code))
			if got, _ := errors.AsType[http2.StreamError](c.fails(exchange.Failed, "received from peer").err); got.Code != code {
				s.Errorf("got %v, want %v", got, code)
			}
		}
		s.expectNothing()
		s.stillWorks()
		if want := []string{"recv_rststream_protocol_error", "recv_rststream_no_error", "recv_rststream_unknown"}; !slices.Equal(counted[2:], want) {
			s.Errorf("counted %q", counted)
		}
	})
}

func TestGoAway(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		served, cut, refused := s.get(), s.get(), s.get()
		s.check(s.peer.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil))
		s.check(s.peer.WriteGoAway(cut.id, http2.ErrCodeNo, []byte("bye")))
		refused.fails(exchange.Refused, "graceful shutdown GOAWAY")
		if l := s.told(); l.seen.Retired != exchange.GoAway || len(l.rebukes) > 0 {
			s.Errorf("the keeper has %+v", l)
		}
		s.peer.Reply(served.id, "served")
		served.yields("served", nil)
		s.peer.Conn.Close()
		cut.fails(exchange.Unanswered, `http2: server sent GOAWAY and closed the connection; LastStreamID=3, ErrCode=NO_ERROR, debug="bye"`)
		s.closedFor(exchange.GoAway)
	})
}

func TestSecondGoAwayKeepsTheReason(t *testing.T) {
	for _, c := range []struct {
		first, second http2.ErrCode
		want          string
	}{
		{http2.ErrCodeNo, http2.ErrCodeNo, `ErrCode=NO_ERROR, debug="deploy"`},
		{http2.ErrCodeInternal, http2.ErrCodeNo, `ErrCode=INTERNAL_ERROR, debug="deploy"`},
		{http2.ErrCodeNo, http2.ErrCodeInternal, `ErrCode=INTERNAL_ERROR, debug="deploy"`},
	} {
		play(t, exchange.Settings{}, func(s *script) {
			cut := s.get()
			s.check(s.peer.WriteGoAway(maxStreamID, c.first, []byte("deploy")))
			s.check(s.peer.WriteGoAway(cut.id, c.second, nil))
			s.peer.Conn.Close()
			cut.fails(exchange.Unanswered, c.want)
		})
	}
}

func TestCancelDoesNotHideARefusal(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		ctx, cancel := context.WithCancel(s.Context())
		a := exchange.Attempt{Request: newRequest(ctx, "POST", nil), Trace: &httptrace.ClientTrace{WroteHeaders: func() { <-ctx.Done() }}}
		c := s.open(a)
		s.check(s.peer.WriteGoAway(0, http2.ErrCodeNo, nil))
		synctest.Wait()
		cancel()
		c.fails(exchange.Refused, "")
	})
}

func TestRebuke(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.download("content-length", "9").res.Body.Close()
		for range 2 {
			time.Sleep(pingGap)
			s.stillWorks()
			s.conn.Ping()
			s.conn.Ping() // one is enough
			s.peer.Acknowledge(s.expect(http2.FramePing))
		}
		for range 2 {
			s.check(s.peer.WriteGoAway(1, http2.ErrCodeEnhanceYourCalm, []byte("too_many_pings")))
		}
		synctest.Wait()
		if got := s.told().rebukes; !slices.Equal(got, [][2]int{{2, 1}}) {
			s.Errorf("the rebukes are %v", got)
		}
		if s.conn.Alive() {
			s.Error("the conn is alive after GOAWAY")
		}
		s.closedFor(exchange.GoAway)
	})
}

func TestHangUp(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		if !s.conn.Alive() {
			s.Error("a sound conn is not alive")
		}
		s.peer.Conn.Close()
		s.closedFor(exchange.PeerClosed)
	})
	play(t, exchange.Settings{}, func(s *script) {
		unheard, heard := s.get(), s.get()
		s.peer.Head(heard.id, false, 103)
		s.peer.Conn.Close()
		if err := unheard.fails(exchange.Unanswered, "EOF").err; err != io.ErrUnexpectedEOF {
			s.Errorf("the error is %#v", err)
		}
		heard.fails(exchange.Failed, "EOF")
		s.closedFor(exchange.Broken)
		if n := s.told().releasedAtClose; n != 0 {
			s.Errorf("%d slots were released before Closed", n)
		}
	})
}

// writeFailer is a conn that can still be read when its writes have begun to fail.
type writeFailer struct {
	net.Conn
	failing atomic.Bool
}

func (c *writeFailer) Write(p []byte) (int, error) {
	if c.failing.Load() {
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

func TestWriteErrorDoesNotHideAReply(t *testing.T) {
	failer := new(writeFailer)
	wrap := func(c net.Conn) net.Conn { failer.Conn = c; return failer }
	playOn(t, wrap, exchange.Settings{}, func(s *script) {
		s.announce()
		answered := s.get()
		failer.failing.Store(true)
		lost := s.start(s.attempt("GET", nil))
		s.start(s.attempt("GET", nil)).fails(exchange.Stale, "closed pipe")
		s.peer.Reply(answered.id, "in time")
		answered.yields("in time", nil)
		lost.fails(exchange.Unanswered, "closed pipe")
		s.closedFor(exchange.Broken)
	})
}

func TestFailedPrefaceIsAFailedSetUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := memnet.Pipe()
		defer server.Close()
		failer := &writeFailer{Conn: client}
		failer.failing.Store(true)
		s := &script{T: t, keeper: newKeeper(t, failer, exchange.Settings{})}
		a := s.attempt("POST", zeros(10))
		a.Trace = &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { t.Error("GotConn fired") }}
		s.start(a).fails(exchange.Withdrawn, "closed pipe")
		a.Reused = true
		s.start(a).fails(exchange.Stale, "closed pipe")
		time.Sleep(closeGrace)
		s.closedFor(exchange.PeerClosed)
		s.audit()
	})
}

func TestTrailersWaitForTheStreamLimit(t *testing.T) {
	withTrailer := func(s *script) *call {
		a := s.attempt("POST", zeros(10))
		a.Request.Trailer = http.Header{"Sum": {"0"}}
		c := s.start(a)
		s.expectNothing()
		return c
	}
	playCold(t, exchange.Settings{}, func(s *script) {
		s.get()
		c := withTrailer(s)
		s.announce(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
		c.fails(exchange.Stale, "not usable")
	})
	playCold(t, exchange.Settings{}, func(s *script) {
		withTrailer(s)
		s.announce()
		s.expect(http2.FrameHeaders)
	})
	playCold(t, exchange.Settings{}, func(s *script) {
		c := withTrailer(s)
		s.peer.Conn.Close()
		c.fails(exchange.Stale, "EOF")
	})
}

// clog fills the socket, so that later requests stay in the conn's queue.
func (s *script) clog(ctx context.Context) *call {
	s.openWindows()
	return s.start(exchange.Attempt{Request: newRequest(ctx, "PUT", zeros(8<<20))})
}

func TestQueuedRequestsAreUnprocessed(t *testing.T) {
	for name, end := range map[string]func(*script){
		"hang-up": func(s *script) { s.peer.Conn.Close() },
		"GOAWAY":  func(s *script) { s.check(s.peer.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil)) },
		"blocked": func(*script) { time.Sleep(time.Second) },
		"limit lowered": func(s *script) {
			s.check(s.peer.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1}))
			synctest.Wait()
			s.sent()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{}, func(s *script) {
				s.clog(s.Context())
				ctx, cancel := context.WithCancel(s.Context())
				cancelled := s.start(exchange.Attempt{Request: newRequest(ctx, "GET", nil)})
				queued := s.start(s.attempt("POST", zeros(10)))
				cancel()
				cancelled.fails(exchange.Withdrawn, "context canceled")
				end(s)
				queued.fails(exchange.Unsent, "")
			})
		})
	}
}

func TestRequestThatComesToABlockedConnIsUnsent(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.clog(s.Context())
		time.Sleep(time.Second)
		began := time.Now()
		s.start(s.attempt("POST", zeros(10))).fails(exchange.Unsent, "takes no bytes")
		if waited := time.Since(began); waited > 0 {
			s.Errorf("it waited %v", waited)
		}
	})
}

func TestRunningOutOfStreamIDs(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.conn.mu.Lock()
		s.conn.nextID = maxStreamID - 2
		s.conn.mu.Unlock()
		s.stillWorks()
		s.stillWorks()
		s.start(s.attempt("GET", nil)).fails(exchange.Stale, "not usable")
		if got := s.told().seen.Retired; got != exchange.MaxAge {
			s.Errorf("retired for %v", got)
		}
	})
}
