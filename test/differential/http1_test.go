package differential

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// reply1 is what an HTTP/1.1 server does about a request.
type reply1 struct {
	Interim string // It is sent while the client may still wait for a 100.
	Final   string
	Early   bool // If it is set, Final is sent that early too.
	HangUp  bool
}

var replyFields = []field{
	{"Content-Type", "text/plain"}, {"set-cookie", "a=1"}, {"Set-Cookie", "b=2"}, {"X-Empty", ""}, {"X-Text", "naïve"},
	{"Pragma", "no-cache"}, {"Cache-Control", "private"}, {"Trailer", "Sum, other"}, {"Content-Encoding", "br"},
}

var oddLines = []string{
	"Connection: close", "Connection: Keep-Alive", "Connection: x, CLOSE", "Folded: a\r\n\tb", "Spaced : a", "Tight:a", "Bare: LF\nNext: b",
	"Trailer: Content-Length", "Content-Length: -1", "Content-Length: ", "Transfer-Encoding: gzip", "no colon", "Nul: \x00",
}

// drawContent returns a body, and the field that says how it is encoded, if any.
func drawContent(t *rapid.T) (string, []field) {
	data := drawData(t, "content")
	if !rarely(t, "gzip") {
		return data, nil
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := io.WriteString(w, data); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	z := packed.String()
	return oneOf(t, "packed", z, z+z, z[:len(z)-3], data), []field{{"Content-Encoding", oneOf(t, "name", "gzip", "GZip")}}
}

func drawReply1(t *rapid.T, r request) reply1 {
	reply := reply1{
		Interim: oneOf(t, "interim", "", "", "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102\r\n\r\n"),
		Early:   rarely(t, "early") && !r.faulty(), HangUp: rarely(t, "hang up"),
	}
	status := oneOf(t, "status", "200 OK", "404 Not Found", "204 No Content", "304 Not Modified", "200", "999 ", "301  Two  Spaces")
	proto := "HTTP/1.1"
	if rarely(t, "odd status line") {
		proto, status = oneOf(t, "proto", "HTTP/1.0", "HTTP/1.1", "HTTP/1.x"), oneOf(t, "odd status", status, status, "20 Short", "OK")
	}
	content, fields := drawContent(t)
	head := proto + " " + status + "\r\n"
	for _, f := range append(fields, rapid.SliceOfN(rapid.SampledFrom(replyFields), 0, 4).Draw(t, "reply fields")...) {
		head += f.Key + ": " + f.Value + "\r\n"
	}
	// If a server ignores this, net/http goes on using the conn, and we do not.
	if slices.Contains(r.Fields, field{"Connection", "close"}) {
		head += "Connection: close\r\n"
	}
	odd := rarely(t, "has odd line")
	if odd {
		head += oneOf(t, "odd line", oddLines...) + "\r\n"
	}
	switch framing := oneOf(t, "framing", "length", "chunks", "length", "chunks", "close", "two lengths"); {
	case framing == "chunks" && proto != "HTTP/1.0":
		head, content = head+"Transfer-Encoding: chunked\r\n", drawChunks(t, content)
	case framing == "length":
		head += fmt.Sprintf("Content-Length: %d\r\n", len(content))
	case framing == "two lengths":
		head += fmt.Sprintf("Content-Length: %d\r\ncontent-length:%d\r\n", len(content), len(content)+oneOf(t, "apart", 0, 1))
	default:
		reply.HangUp = true
	}
	if r.Method == http.MethodHead || strings.HasPrefix(status, "204") || strings.HasPrefix(status, "304") {
		content = ""
	}
	reply.Final = head + "\r\n" + content
	if rarely(t, "cut") && !odd {
		at := rapid.IntRange(0, len(reply.Final)).Draw(t, "cut at")
		if at < len(head)+2 { // net/http calls half a line malformed, and we call it an unexpected EOF.
			at = strings.LastIndexByte(head[:min(at, len(head))], '\n') + 1
		}
		reply.Final, reply.HangUp = reply.Final[:at], true
	}
	return reply
}

func drawChunks(t *rapid.T, content string) (wire string) {
	size := oneOf(t, "chunk size", 1<<20, 1000, 4096)
	format := oneOf(t, "chunk format", "%x\r\n%s\r\n", "%X;name=value\r\n%s\r\n", "%08x \r\n%s\r\n")
	if rarely(t, "bad chunks") {
		format = oneOf(t, "bad format", "%x\n%s\r\n", "%x\r\n%s!\r\n", "0x%x\r\n%s\r\n")
	}
	for ; content != ""; content = content[min(size, len(content)):] {
		chunk := content[:min(size, len(content))]
		wire += fmt.Sprintf(format, len(chunk), chunk)
	}
	return wire + "0\r\n" + oneOf(t, "trailer", "", "Sum: 1\r\n", "sum: 1\r\nSum: 2\r\nUnannounced: 3\r\n") + "\r\n"
}

// server1 records what comes on each conn, and speaks on the one last heard.
type server1 struct {
	mu    sync.Mutex // It guards the fields below.
	conns []net.Conn
	last  int
	heard []byte
}

func (s *server1) serve(c net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := len(s.conns)
	s.conns = append(s.conns, c)
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := c.Read(buf)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.last, s.heard = id, append(s.heard, buf[:n]...)
			s.mu.Unlock()
		}
	}()
}

// listen returns what has come by the end of a wait, and where.
func (s *server1) listen(wait time.Duration) (c net.Conn, account []string) {
	time.Sleep(wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.heard) > 0 {
		c, account = s.conns[s.last], []string{fmt.Sprintf("conn %d heard %d bytes %q", s.last, len(s.heard), s.heard)}
	}
	s.heard = nil
	return c, account
}

// answer deals with one attempt. It acts after the wait for an empty body and
// before that for a 100 has run out, and again after both.
func (s *server1) answer(reply reply1) []string {
	c, first := s.listen(500 * time.Millisecond)
	say := func(text string) {
		if c != nil {
			_, _ = io.WriteString(c, text) // The client may have left.
		}
	}
	say(reply.Interim)
	wait := 2 * time.Second
	if reply.Early {
		wait = 10 * time.Millisecond
	}
	_, second := s.listen(wait)
	say(reply.Final)
	if reply.HangUp && c != nil {
		_, third := s.listen(10 * time.Millisecond) // The wait keeps the reply's effects from racing with it.
		second = append(second, third...)
		c.Close()
	}
	return append(first, second...)
}

type exchange1 struct {
	Request request
	Reply   reply1
}

func TestHTTP1(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, proxy := drawSettings(t), (*url.URL)(nil)
		if rarely(t, "proxy") {
			proxy = &url.URL{Scheme: "http", Host: "127.0.0.2:3128", User: oneOf(t, "user", nil, url.UserPassword("u", "p"))}
		}
		script := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) exchange1 {
			r := drawRequest(t)
			reply := drawReply1(t, r)
			return exchange1{r, reply}
		}), 1, 3).Draw(t, "script")
		if script[0].Reply.HangUp { // A hang-up teaches Evenkeel not to trust the next conn for long.
			script = script[:min(len(script), 2)]
		}

		compare(t, func(front contender) (account []string) {
			var s server1
			base := set.transport(s.serve)
			base.Proxy = http.ProxyURL(proxy)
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
				account = append(account, x.events...)
			}
			client.CloseIdleConnections()
			for _, c := range s.conns {
				c.Close()
			}
			time.Sleep(time.Second)
			return account
		})
	})
}
