package h1

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	statusOK     = "HTTP/1.1 200 OK\r\n"
	chunkedReply = statusOK + "Transfer-Encoding: chunked\r\n\r\n"
)

var goodReplies = []struct {
	name, method, wire, body string
	lost                     exchange.Reason
}{
	{name: "sized", wire: okReply, body: "ok"},
	{name: "chunked", wire: chunkedReply + "1;x=y\r\no\r\n01 \r\nk\r\n0\r\n\r\n", body: "ok"},
	{name: "trailers", wire: chunkedReply + "2\r\nok\r\n0\r\nSum: 1\r\n\r\n", body: "ok"},
	{name: "LF only", wire: "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", body: "ok"},
	{name: "no reason", wire: "HTTP/1.1 200\r\ncOntent-lEngth:2 \r\n\r\nok", body: "ok"},
	{name: "equal lengths", wire: statusOK + "Content-Length: 2\r\nContent-Length: 2\r\n\r\nok", body: "ok"},
	{name: "folded and spaced", wire: statusOK + "A : b\r\n\tc\r\nContent-Length: 0\r\n\r\n"},
	{name: "long head", wire: statusOK + "A: " + strings.Repeat("a", 9000) + "\r\nContent-Length: 2\r\n\r\nok", body: "ok"},
	{name: "HEAD", method: http.MethodHead, wire: statusOK + "Content-Length: 9\r\n\r\n"},
	{name: "304", wire: "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"},
	{name: "interim heads", wire: strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 50) + "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okReply, body: "ok"},
	{name: "1.0 keep-alive", wire: "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok", body: "ok"},
	{name: "1.0", wire: "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", body: "ok", lost: exchange.NotReusable},
	{name: "close", wire: statusOK + "Connection: close\r\nContent-Length: 0\r\n\r\n", lost: exchange.NotReusable},
	{name: "two framings", wire: statusOK + "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", lost: exchange.NotReusable},
	{name: "spaced framing", wire: statusOK + "Content-Length: 0\r\nTransfer-Encoding : chunked\r\n\r\n", lost: exchange.NotReusable},
	{name: "101 with no upgrade", wire: "HTTP/1.1 101 Switching Protocols\r\n\r\n", lost: exchange.NotReusable},
	{name: "body on a 204", wire: "HTTP/1.1 204 No Content\r\n\r\n" + okReply, lost: exchange.ProtocolError},
	{name: "body on a HEAD", method: http.MethodHead, wire: okReply, lost: exchange.ProtocolError},
	{name: "longer than declared", wire: okReply + "ay", body: "ok", lost: exchange.ProtocolError},
}

func TestGoodReplies(t *testing.T) {
	for _, c := range goodReplies {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				req := request(r.Context(), c.method, nil)
				resp := r.answered(r.ask(req, c.wire))
				equal(r, resp.Request, req)
				equal(r, resp.TLS, r.link.TLS)
				equal(r, r.readAll(resp.Body), c.body)
				if c.lost != 0 {
					r.lost(c.lost)
				} else {
					r.kept()
				}
			})
		})
	}
}

var badReplies = []struct{ wire, phrase string }{
	{"SSH-2.0-OpenSSH\r\n", `malformed HTTP response "SSH-2.0-OpenSSH"`},
	{"\r\n" + okReply, `malformed HTTP response ""`},
	{"HTTP/1.1 20 OK\r\n\r\n", "malformed HTTP status code"},
	{"HTTP/1.1 +20 OK\r\n\r\n", "malformed HTTP status code"},
	{"HTTP/x 200 OK\r\n\r\n", "malformed HTTP version"},
	{statusOK + " A: b\r\n\r\n", "malformed MIME header initial line"},
	{statusOK + "A\r\n\r\n", "missing colon"},
	{statusOK + ": b\r\n\r\n", "malformed MIME header line"},
	{statusOK + "A: \x00\r\n\r\n", "malformed MIME header line"},
	{statusOK + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "multiple Content-Length"},
	{statusOK + "Content-Length: +1\r\n\r\n", "bad Content-Length"},
	{statusOK + "Content-Length: 9223372036854775808\r\n\r\n", "bad Content-Length"},
	{statusOK + "Content-Length:\r\n\r\n", "invalid empty Content-Length"},
	{statusOK + "Transfer-Encoding: gzip, chunked\r\n\r\n", "unsupported transfer encoding"},
	{statusOK + "Transfer-Encoding: chun\u212aed\r\n\r\n", "unsupported transfer encoding"},
	{statusOK + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", "too many transfer encodings"},
	{statusOK + "Transfer-Encoding: chunked\r\nTrailer: content-length\r\n\r\n", "bad trailer key"},
	{chunkedReply + "2\nok\r\n", "bare LF"},
	{chunkedReply + "2\r;\r\nok\r\n", "invalid CR"},
	{chunkedReply + "\r\n", "empty hex number"},
	{chunkedReply + "-1\r\n", "invalid byte in chunk length"},
	{chunkedReply + "8000000000000000\r\n", "chunk length too large"},
	{chunkedReply + "2\r\nokay\r\n", "malformed chunked encoding"},
	{chunkedReply + "0\r\nA: b\n\n", "bare LF"},
	{chunkedReply + "0\r\nA\r\n\r\n", "missing colon"},
}

// failure is the error of an exchange, whether in its head or in its body.
func failure(got result) error {
	if got.err != nil {
		return got.err
	}
	_, err := io.Copy(io.Discard, got.resp.Body)
	return err
}

func (r *rig) mentions(err error, phrase string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		r.Errorf("got %v, want an error with %q", err, phrase)
	}
}

func TestBadRepliesFailWithoutWaitingForMore(t *testing.T) {
	for _, c := range badReplies {
		t.Run(c.phrase, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				got := r.ask(r.get(), c.wire)
				if r.mentions(failure(got), c.phrase); got.err != nil {
					equal(r, got.outcome, exchange.Failed)
				}
				r.lost(exchange.ProtocolError)
			})
		})
	}
}

func TestEndlessReplies(t *testing.T) {
	for _, c := range []struct{ name, start, again, phrase string }{
		{"status line", "HTTP/1.1 200 ", "a", "headers exceeded 100000 bytes"},
		{"field", statusOK + "A: ", "a", "headers exceeded 100000 bytes"},
		{"fields", statusOK, "A: b\r\n", "headers exceeded 100000 bytes"},
		{"interim heads", "", "HTTP/1.1 102 Processing\r\n\r\n", "headers exceeded 100000 bytes"},
		{"chunk line", chunkedReply + "1;", "a", "line too long"},
		{"chunk extensions", chunkedReply, "1;" + strings.Repeat("x", 100) + "\r\na\r\n", "too much non-data"},
		{"trailer", chunkedReply + "0\r\n", "A: b\r\n", "suspiciously long trailer"},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				r.settings.MaxResponseHeaderBytes = 100_000
				done := r.start(r.get())
				r.hear()
				go r.babble(c.start, c.again)
				r.mentions(failure(<-done), c.phrase)
				r.lost(exchange.ProtocolError)
			})
		})
	}
}

// babble writes until the conn is closed.
func (r *rig) babble(start, again string) {
	block := []byte(strings.Repeat(again, 1000))
	_, err := io.WriteString(r.peer, start)
	for err == nil {
		_, err = r.peer.Write(block)
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, whole := range []string{okReply, chunkedReply + "2\r\nok\r\n0\r\nA: b\r\n\r\n"} {
		for n := range len(whole) {
			inMemory(t, func(r *rig) {
				done := r.start(r.get())
				r.hear()
				r.say(whole[:n])
				r.peer.Close()
				got := <-done
				switch err := failure(got); {
				case n == 0:
					equal(r, got, result{nil, exchange.Unanswered, io.EOF})
				case got.err == nil:
					equal(r, err, io.ErrUnexpectedEOF)
				case n >= len("HTTP/1.1 200") && !errors.Is(err, io.ErrUnexpectedEOF), got.outcome != exchange.Failed:
					r.Errorf("%q: outcome %d, %v", whole[:n], got.outcome, err)
				}
				<-r.released
				equal(r, r.conn.Alive(), false)
			})
		}
	}
}

func TestUnframedBodyEndsWithTheConn(t *testing.T) {
	everywhere(t, func(r *rig) {
		resp := r.answered(r.ask(r.get(), statusOK+"\r\nall of it"))
		r.peer.Close()
		equal(r, r.readAll(resp.Body), "all of it")
		equal(r, resp.Close, true)
		r.lost(exchange.NotReusable)
	})
}

func TestBodyEndsWithItsLastBytesAndThenIsDetached(t *testing.T) {
	everywhere(t, func(r *rig) {
		body := r.answered(r.ask(r.get(), okReply)).Body
		equal(r, len(r.released), 0)
		n, err := body.Read(make([]byte, 2))
		equal(r, n, 2)
		equal(r, err, io.EOF)
		<-r.released

		next := r.answered(r.ask(r.get(), okReply)).Body
		_, err = body.Read(make([]byte, 2))
		equal(r, err, io.EOF)
		body.Close()
		body.Close()
		_, err = body.Read(make([]byte, 2))
		equal(r, err, message.ErrBodyClosed)
		equal(r, r.readAll(next), "ok")
		r.kept()
	})
}

func TestChunksAreDeliveredAsTheyCome(t *testing.T) {
	everywhere(t, func(r *rig) {
		resp := r.answered(r.ask(r.get(), statusOK+"Trailer: early\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n3"))
		p := make([]byte, 100)
		equal(r, string(p[:must(resp.Body.Read(p))]), "one")
		_, announced := resp.Trailer["Early"]
		equal(r, announced, true)
		r.say("\r\ntwo\r\n0\r\nEarly: 1\r\nLate: 2\r\n\r\n")
		equal(r, r.readAll(resp.Body), "two")
		equal(r, resp.Trailer.Get("Early")+resp.Trailer.Get("Late"), "12")
		r.kept()
	})
}

func TestKeepAliveHintReachesThePool(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.ask(r.get(), "HTTP/1.1 204 No Content\r\nKeep-Alive: timeout=5, max=100\r\n\r\n")
		equal(r, <-r.released, 5*time.Second)
		r.ask(r.get(), "HTTP/1.1 204 No Content\r\n\r\n")
		equal(r, <-r.released, exchange.NoHint)
	})
}

func TestUpgradeGivesTheConnAway(t *testing.T) {
	on(t, append([]medium{media[0]}, media[2:]...), func(r *rig) {
		req, cancel := r.cancellable()
		resp := r.answered(r.ask(req, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\nearly "))
		r.lost(exchange.Upgraded)
		cancel()
		r.conn.Close(exchange.Shutdown)

		tunnel := resp.Body.(io.ReadWriteCloser)
		defer tunnel.Close()
		_, _ = io.WriteString(tunnel, "question")
		equal(r, tunnel.(interface{ CloseWrite() error }).CloseWrite(), nil)
		equal(r, r.readAll(r.heard), "question")
		r.say("answer")
		r.peer.Close()
		equal(r, r.readAll(tunnel), "early answer")
	})
}

// mute answers its own Close with io.EOF, as some tunnels do.
type mute struct{ net.Conn }

func (m mute) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func TestOurOwnCloseNeverLooksLikeTheEndOfABody(t *testing.T) {
	near, far := tcpPair(t)
	r := rigOn(t, media[3], exchange.Link{Conn: mute{near}, Raw: mute{near}}, far)
	got := r.ask(r.get(), statusOK+"\r\nhalf")
	r.conn.Close(exchange.Shutdown)
	equal(r, failure(got), net.ErrClosed)
	r.lost(exchange.Shutdown)
}
