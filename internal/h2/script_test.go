package h2

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2/h2test"
	"evenkeel.example/evenkeel/internal/memnet"
)

// A script is a test that plays the server.
type script struct {
	*testing.T
	*keeper
	peer     *h2test.Peer
	greeting []h2test.Frame // the client's preface
}

// playCold runs test before the server has sent anything.
func playCold(t *testing.T, settings exchange.Settings, test func(*script)) {
	t.Helper()
	playOn(t, func(c net.Conn) net.Conn { return c }, settings, test)
}

// playOn is playCold with a wrapper around the client's socket.
func playOn(t *testing.T, wrap func(net.Conn) net.Conn, settings exchange.Settings, test func(*script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		client, server := memnet.Pipe()
		s := &script{T: t, keeper: newKeeper(t, wrap(client), settings)}
		defer func() {
			s.conn.Close(exchange.Shutdown)
			server.Close()
			synctest.Wait()
			s.audit()
		}()
		var err error
		if s.peer, err = h2test.New(server); err != nil {
			t.Fatal(err)
		}
		s.greeting = s.sent()
		test(s)
	})
}

// play runs test on a conn that has settled.
func play(t *testing.T, settings exchange.Settings, test func(*script)) {
	t.Helper()
	playCold(t, settings, func(s *script) {
		s.announce()
		s.check(s.peer.WriteSettingsAck())
		synctest.Wait()
		test(s)
	})
}

func (s *script) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// announce sends SETTINGS, and expects their acknowledgement next.
func (s *script) announce(settings ...http2.Setting) {
	s.Helper()
	s.check(s.peer.WriteSettings(settings...))
	if f := s.expect(http2.FrameSettings); !f.Ack {
		s.Fatal("SETTINGS were not acknowledged")
	}
	synctest.Wait()
}

func (s *script) openWindows() {
	s.check(s.peer.WriteWindowUpdate(0, 1<<30))
	s.announce(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
}

// next returns the next frame if one comes within wait.
func (s *script) next(wait time.Duration) (h2test.Frame, bool) {
	s.Helper()
	s.check(s.peer.Conn.SetReadDeadline(time.Now().Add(wait)))
	f, err := s.peer.Next()
	if _, network := err.(net.Error); err != nil && !network && err != io.EOF {
		s.Fatalf("the client sent a bad frame: %v", err)
	}
	return f, err == nil
}

func (s *script) expect(kind http2.FrameType) h2test.Frame {
	s.Helper()
	f, ok := s.next(time.Hour)
	if !ok || f.Type != kind {
		s.Fatalf("got %v (%t), want %v", f.FrameHeader, ok, kind)
	}
	return f
}

func (s *script) expectReset(id uint32, code http2.ErrCode) {
	s.Helper()
	if f := s.expect(http2.FrameRSTStream); f.StreamID != id || f.Code != code {
		s.Errorf("stream %d was reset with %v, want %d with %v", f.StreamID, f.Code, id, code)
	}
}

// sent returns all that the client has to say now.
func (s *script) sent() (frames []h2test.Frame) {
	s.Helper()
	for {
		f, ok := s.next(time.Nanosecond)
		if !ok {
			return frames
		}
		frames = append(frames, f)
	}
}

func (s *script) expectNothing() {
	s.Helper()
	if frames := s.sent(); len(frames) > 0 {
		s.Fatalf("unexpected %v", frames[0].FrameHeader)
	}
}

// expectData reads all that the client has to say, which is to be n bytes of DATA.
func (s *script) expectData(n int, end bool) {
	s.Helper()
	got, ended := 0, false
	for _, f := range s.sent() {
		if f.Type != http2.FrameData {
			s.Fatalf("unexpected %v", f.FrameHeader)
		}
		got, ended = got+len(f.Data), f.End
	}
	if got != n || ended != end {
		s.Fatalf("got %d bytes and END_STREAM %t, want %d and %t", got, ended, n, end)
	}
}

// A call is a RoundTrip that may not have returned.
type call struct {
	*script
	id      uint32
	done    chan struct{}
	res     *http.Response
	outcome exchange.Outcome
	err     error
}

func (s *script) start(a exchange.Attempt) *call {
	c := &call{script: s, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.res, c.outcome, c.err = s.send(a)
	}()
	synctest.Wait()
	return c
}

// open starts an attempt, and reads its HEADERS.
func (s *script) open(a exchange.Attempt) *call {
	s.Helper()
	c := s.start(a)
	c.id = s.expect(http2.FrameHeaders).StreamID
	return c
}

func (s *script) attempt(method string, body io.Reader) exchange.Attempt {
	return exchange.Attempt{Request: newRequest(s.Context(), method, body)}
}

func (s *script) get() *call {
	s.Helper()
	return s.open(s.attempt("GET", nil))
}

// download is a GET that has the head of its reply.
func (s *script) download(pairs ...string) *call {
	s.Helper()
	c := s.get()
	s.peer.Head(c.id, false, 200, pairs...)
	c.response()
	return c
}

func (c *call) response() *http.Response {
	c.Helper()
	<-c.done
	c.check(c.err)
	return c.res
}

func (c *call) fails(outcome exchange.Outcome, phrase string) *call {
	c.Helper()
	<-c.done
	if c.outcome != outcome || c.err == nil || !strings.Contains(c.err.Error(), phrase) {
		c.Fatalf("got outcome %d and %v, want %d and %q", c.outcome, c.err, outcome, phrase)
	}
	return c
}

// yields reads the response's body to its end.
func (c *call) yields(want string, wantErr error) {
	c.Helper()
	if got, err := io.ReadAll(c.response().Body); string(got) != want || err != wantErr {
		c.Errorf("the body is %.40q and %v, want %.40q and %v", got, err, want, wantErr)
	}
}

// stillWorks shows that the conn has survived, with no slot lost.
func (s *script) stillWorks() {
	s.Helper()
	s.sent()
	c := s.get()
	s.peer.Reply(c.id, "fine")
	c.yields("fine", nil)
	if l := s.told(); l.released != l.begun {
		s.Errorf("%d of %d exchanges are released", l.released, l.begun)
	}
}

func (s *script) closedFor(reason exchange.Reason) {
	s.Helper()
	synctest.Wait()
	if closed := s.told().closed; len(closed) != 1 || closed[0] != reason {
		s.Fatalf("closed for %v, want %v", closed, reason)
	}
}

// starved checks both Status and that the keeper has been told of it.
func (s *script) starved(want bool) {
	s.Helper()
	synctest.Wait()
	if is, told := s.conn.Status(), s.told().seen; is.Starved != want || told.Starved != want || is.Stalled {
		s.Fatalf("status is %+v, and %+v for the keeper; want Starved to be %t", is, told, want)
	}
}

// stalled checks both Status and that the keeper has been told of it.
func (s *script) stalled(want bool) {
	s.Helper()
	synctest.Wait()
	if is, told := s.conn.Status().Stalled, s.told().seen.Stalled; is != want || told != want {
		s.Fatalf("Stalled is %t, and %t for the keeper; want %t", is, told, want)
	}
}

func zeros(n int) *strings.Reader { return strings.NewReader(strings.Repeat("\x00", n)) }
