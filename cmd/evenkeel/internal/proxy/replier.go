package proxy

import (
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// A replier writes to the caller, and keeps what the log needs to know of that.
type replier struct {
	stream  inbound.Stream
	request *request

	ownHeader http.Header // Unless nil, it has fields for an answer of the proxy's own.
	status    int
	failure   *failure
	sent      int64

	// mu orders interim replies, which the transport's goroutines may write,
	// before the final one.
	mu                  sync.Mutex
	continued, replying bool
}

var plainText = []string{"text/plain; charset=utf-8"}

// interim forwards a 1xx reply. The goroutine that sends the body may call it too.
func (w *replier) interim(status int, fields textproto.MIMEHeader) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.replying || w.request.r.Old() || status == http.StatusContinue && w.continued {
		return nil
	}
	w.continued = w.continued || status == http.StatusContinue
	dropHopByHop(http.Header(fields))
	w.stream.Interim(status, http.Header(fields))
	return nil
}

// endInterim must come before the final reply.
func (w *replier) endInterim() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replying = true
}

// writeHead begins the final reply.
func (w *replier) writeHead(head inbound.Reply) {
	w.endInterim()
	if !w.request.bodyTaken {
		w.skipBody()
	}
	w.status = head.Status
	w.request.editReply(head.Header)
	w.stream.Reply(head)
}

// skipBody reads past a body that nobody wants, if that is quick.
func (w *replier) skipBody() {
	if w.request.smallBody() && w.stream.Gather(skipTime) {
		_, _ = io.Copy(io.Discard, w.stream) // It is all in memory.
	}
}

// header returns the fields so far of an answer of the proxy's own.
func (w *replier) header() http.Header {
	if w.ownHeader == nil {
		w.ownHeader = http.Header{}
	}
	return w.ownHeader
}

// refuse answers with f. A wait above zero is sent as Retry-After.
func (w *replier) refuse(f *failure, wait time.Duration) {
	w.failure = f
	if f == callerGone {
		w.status = f.status
		return
	}
	h := w.header()
	h["Content-Type"], h["Proxy-Status"], h["Content-Length"] = plainText, f.header, []string{strconv.Itoa(len(f.body))}
	if wait > 0 {
		h["Retry-After"] = []string{strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10)}
	}
	w.answer(f.status, h, f.body)
}

// answer sends a whole reply of the proxy's own.
func (w *replier) answer(status int, h http.Header, body string) {
	w.writeHead(inbound.Reply{Status: status, Header: h, Length: int64(len(body))})
	// If the caller has gone, why it was answered so is still the thing to report.
	if w.stream.Write([]byte(body)) == nil && w.stream.End(nil) == nil {
		w.sent = int64(len(body))
	}
}

func (w *replier) noteWriteError(err error) {
	if errors.Is(err, inbound.ErrSlowReader) {
		w.failure = slowReader
	} else if err != nil {
		w.failure = callerGone
	}
}
