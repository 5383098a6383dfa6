package differential

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

// frame is one thing that an HTTP/2 server does on a stream.
type frame struct {
	Fields []field // If there are any, the frame is HEADERS.
	Data   string  // Without Fields, the frame is DATA.
	Padded bool
	End    bool

	Reset  http2.ErrCode // If it is set, no other field is.
	HangUp bool          // If it is set, no other field is.
}

type reply2 struct{ Interim, Final []frame }

var oddFields = []field{
	{"Upper", "case"}, {"x-split", "a\nb"}, {":unknown", "x"}, {"x-padded", " a "},
}

// drawRequest2 leaves out what we send differently on purpose.
func drawRequest2(t *rapid.T) request {
	r := drawRequest(t)
	for _, fields := range [][]field{r.Fields, r.Trailers} {
		for i := range fields { // net/http does not trim (RFC 9113, section 8.2.1).
			fields[i].Value = strings.Trim(fields[i].Value, " \t")
		}
	}
	// Two spellings of one name go in the order of a map.
	r.Fields = slices.DeleteFunc(r.Fields, func(f field) bool { return f.Key == "user-agent" })
	r.Fields = firstOnly(r.Fields, "Te") // We send it once.
	// net/http leaves it to the server to notice a short body.
	r.Length = min(r.Length, int64(len(r.Data)))
	// net/http sends an address's zone, which means nothing to another host (RFC 6874, section 4).
	r.Host = strings.Replace(r.Host, "%lo", "", 1)
	return r
}

// settled takes out of a trace what is an accident of net/http's HTTP/2: a second
// GetConn, and the order of the two hooks for a 100.
func settled(events []string) []string {
	events = slices.Compact(events)
	if i := slices.Index(events, "Got100Continue"); i >= 0 {
		events = append(slices.Delete(events, i, i+1), "Got100Continue, at some point")
	}
	return events
}

func drawReply2(t *rapid.T, r request) (reply reply2) {
	reply.Interim = oneOf(t, "interim", nil, nil,
		[]frame{{Fields: []field{{":status", "100"}}}},
		[]frame{{Fields: []field{{":status", "103"}, {"link", "</a>"}}}, {Fields: []field{{":status", "102"}}}})
	status := oneOf(t, "status", "200", "404", "204", "304", "999")
	if rarely(t, "odd status") && rarely(t, "truly") {
		status = oneOf(t, "odd", "", "OK")
	}
	content, fields := drawContent(t)
	if content == "" {
		fields = nil // net/http strips the encoding of a body that is declared empty, and we do not.
	}
	head := []field{{":status", status}}
	for _, f := range append(fields, rapid.SliceOfN(rapid.SampledFrom(replyFields), 0, 4).Draw(t, "reply fields")...) {
		head = append(head, field{strings.ToLower(f.Key), f.Value})
	}
	if rarely(t, "has odd field") {
		head = append(head, oneOf(t, "odd field", oddFields...))
	}
	// net/http holds even a 204 or a 304 to its length, against RFC 9113, section 8.1.1.
	bodyless := status == "204" || status == "304"
	if rapid.Bool().Draw(t, "has length") && !bodyless {
		length := len(content)
		if rarely(t, "wrong length") && length > 1 {
			length += oneOf(t, "off by", 1, -1)
		}
		head = append(head, field{"content-length", strconv.Itoa(length)})
	}
	if r.Method == http.MethodHead || bodyless {
		content = ""
	}

	frames := []frame{{Fields: head}}
	for piece := range slices.Chunk([]byte(content), oneOf(t, "frame size", 16000, 1000)) {
		frames = append(frames, frame{Data: string(piece), Padded: len(frames)%3 == 2})
	}
	switch oneOf(t, "ending", "flag", "flag", "empty frame", "trailers", "failure") {
	case "flag":
		frames[len(frames)-1].End = true
	case "empty frame":
		frames = append(frames, frame{End: true})
	case "trailers":
		frames = append(frames, frame{Fields: []field{{"sum", "1"}, {"sum", "2"}, {"unannounced", "3"}}, End: true})
	default:
		failure := oneOf(t, "failure", frame{Reset: http2.ErrCodeInternal}, frame{Reset: http2.ErrCodeCancel}, frame{HangUp: true})
		sent := rapid.IntRange(0, len(frames)).Draw(t, "cut at")
		if failure.HangUp { // Before the head, we would replay a safe request as on HTTP/1.1.
			sent = max(sent, 1)
		}
		frames = append(frames[:sent], failure)
	}
	reply.Final = frames
	return reply
}

// server2 records what comes on each stream, and speaks on the one last opened.
type server2 struct {
	mu     sync.Mutex // It guards the fields below, and every conn's writes.
	conns  []*conn2
	last   *conn2
	stream uint32
	heard  []string
	data   []byte // It came since the last entry of heard. Frames may split it anywhere.
}

type conn2 struct {
	net.Conn
	id      int
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func (s *server2) serve(far net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &conn2{Conn: far, id: len(s.conns), framer: http2.NewFramer(far, far)}
	c.encoder, c.framer.ReadMetaHeaders = hpack.NewEncoder(&c.block), hpack.NewDecoder(4096, nil)
	s.conns = append(s.conns, c)
	go func() {
		_, err := io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		for err = cmp.Or(err, c.framer.WriteSettings(), c.framer.WriteWindowUpdate(0, 1<<20)); err == nil; {
			var f http2.Frame
			f, err = c.framer.ReadFrame()
			if err == nil {
				err = s.hear(c, f)
			}
		}
	}()
}

func (s *server2) hear(c *conn2, f http2.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := false
	switch f := f.(type) {
	case *http2.SettingsFrame:
		if !f.IsAck() {
			return c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		return c.framer.WritePing(true, f.Data)
	case *http2.MetaHeadersFrame:
		// net/http sends different names in the order of a map.
		fields := make(http.Header)
		for _, field := range f.Fields {
			fields[field.Name] = append(fields[field.Name], field.Value)
		}
		s.last, s.stream, ended = c, f.StreamID, f.StreamEnded()
		s.note(fmt.Sprintf("conn %d stream %d heard %q", c.id, f.StreamID, fields))
	case *http2.DataFrame:
		s.data, ended = append(s.data, f.Data()...), f.StreamEnded()
	}
	if ended {
		s.note("the request ends")
	}
	return nil
}

func (s *server2) note(event string) {
	if len(s.data) > 0 {
		s.heard = append(s.heard, fmt.Sprintf("heard %d bytes %q", len(s.data), s.data))
	}
	s.heard, s.data = append(s.heard, event), nil
}

// play sends each frame once the client has done all that it will about the last.
func (s *server2) play(frames []frame) {
	for _, f := range frames {
		s.mu.Lock()
		if s.last != nil {
			_ = s.last.send(s.stream, f) // The client may have left.
		}
		s.mu.Unlock()
		time.Sleep(time.Microsecond)
	}
}

func (c *conn2) send(stream uint32, f frame) error {
	switch {
	case f.HangUp:
		return c.Close()
	case f.Reset != 0:
		return c.framer.WriteRSTStream(stream, f.Reset)
	case f.Padded:
		return c.framer.WriteDataPadded(stream, f.End, []byte(f.Data), make([]byte, 7))
	case f.Fields == nil:
		return c.framer.WriteData(stream, f.End, []byte(f.Data))
	}
	c.block.Reset()
	for _, field := range f.Fields {
		if err := c.encoder.WriteField(hpack.HeaderField{Name: field.Key, Value: field.Value}); err != nil {
			return err
		}
	}
	return c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: c.block.Bytes(), EndStream: f.End, EndHeaders: true})
}

// answer deals with one attempt, at the same moments as server1.
func (s *server2) answer(reply reply2) []string {
	mark := func(event string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.note(event)
	}
	time.Sleep(500 * time.Millisecond)
	mark("time for interim heads")
	s.play(reply.Interim)
	time.Sleep(2 * time.Second)
	mark("time for the reply")
	s.play(reply.Final)
	time.Sleep(2 * time.Second)

	s.mu.Lock()
	defer s.mu.Unlock()
	heard := s.heard
	s.last, s.heard = nil, nil
	return heard
}

type exchange2 struct {
	Request request
	Reply   reply2
}

func TestHTTP2(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set := drawSettings(t)
		script := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) exchange2 {
			r := drawRequest2(t)
			return exchange2{r, drawReply2(t, r)}
		}), 1, 3).Draw(t, "script")
		// We replace a conn that is to close ahead of time, and then call it reused.
		for i, closed := 0, false; i < len(script); i++ {
			r := &script[i].Request
			r.Traced = r.Traced && !closed
			closed = closed || r.Close || slices.Contains(r.Fields, field{"Connection", "close"})
		}

		compare(t, func(front contender) (account []string) {
			var s server2
			base := set.transport(s.serve)
			base.Protocols = new(http.Protocols)
			base.Protocols.SetUnencryptedHTTP2(true)
			client := front(base)
			for _, e := range script {
				x := start(client, e.Request)
				heard := x.await(func() []string { return s.answer(e.Reply) })
				account = append(account, x.seen...)
				if e.Request.faulty() {
					break
				}
				account = append(account, heard...)
				if x.failed {
					break // We may yet save a conn that net/http gives up.
				}
				account = append(account, settled(x.events)...)
			}
			client.CloseIdleConnections()
			for _, c := range s.conns {
				c.Close()
			}
			time.Sleep(time.Minute)
			return account
		})
	})
}
