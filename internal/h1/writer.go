package h1

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	// pieceSize is how much of a body is read and written at once: io.Copy's.
	pieceSize = 32 << 10

	// probeWait is how long a body gets to show that it is empty, as in net/http.
	probeWait = 200 * time.Millisecond
)

// writer is the state of an upload's goroutine.
type writer struct {
	*upload
	buf    *h1wire.Buffer
	out    []byte    // These unsent bytes are at the start of buf, except for a last chunk.
	source io.Reader // It is the body, after any probe.
	piece  int
}

func newWriter(u *upload, head []byte) *writer {
	w := &writer{upload: u, piece: max(pieceSize, u.conn.settings.WriteBufferSize)}
	if u.plan.length >= 0 { // One byte more shows a body that is too long.
		w.piece = int(min(int64(w.piece-1), u.plan.length)) + 1
	}
	w.source = u.body
	if u.body == nil {
		w.source, w.piece = bytes.NewReader(nil), 1
	}
	w.buf = h1wire.NewBuffer(len(head) + h1wire.ChunkPrefix + w.piece + h1wire.ChunkSuffix)
	w.out = append(w.buf.Bytes[:0], head...)
	return w
}

func (w *writer) run() error {
	if w.plan.probe {
		if err := w.probe(); err != nil {
			return err
		}
	}
	traceHead(w.trace, w.out)
	if w.plan.length == 0 {
		if err := w.closeBody(); err != nil {
			return err
		}
		return w.flush(true)
	}
	if w.decision != nil || w.body != nil && !w.body.InMemory() {
		if err := w.flush(false); err != nil {
			return err
		}
	}
	if w.decision != nil && !w.awaitContinue() {
		return errHalted
	}
	switch {
	case w.plan.chunked:
		return w.sendChunks()
	case w.plan.length < 0:
		return w.sendUnframed()
	}
	return w.sendSized()
}

func (w *writer) flush(last bool) error {
	out := w.out
	w.out = w.buf.Bytes[:0]
	first, err := w.beginWrite(last)
	if err != nil || len(out) == 0 {
		return err
	}
	n, err := w.conn.wire.conn.Write(out)
	if err == nil && n < len(out) {
		err = io.ErrShortWrite
	}
	if first && n == 0 {
		w.wroteNothing()
	}
	return err
}

// read takes a piece of the body into the room that lies gap bytes past w.out.
func (w *writer) read(gap int) (n int, eof bool, err error) {
	room := w.out[:cap(w.out)][len(w.out)+gap:]
	n, err = readSome(w.source, room[:w.piece])
	switch err {
	case nil, io.EOF:
		return n, err == io.EOF, nil
	case message.ErrAbandoned:
		return 0, false, errHalted
	}
	return 0, false, bodyError{err}
}

// closeBody closes a body that has ended. Its error fails the request.
func (w *writer) closeBody() error {
	if err := w.body.Finish(); err != nil {
		return bodyError{err}
	}
	return nil
}

// probe takes the framing out of the head if the body promptly proves empty.
func (w *writer) probe() error {
	first := &firstByte{ready: make(chan struct{}), rest: w.source}
	w.source = first
	go first.fetch() // It ends with the body's Read, which closing it interrupts.
	timer := time.NewTimer(probeWait)
	defer timer.Stop()
	select {
	case <-first.ready:
		if first.n == 0 && first.err == io.EOF {
			w.out, w.plan.length = slices.Delete(w.out, w.plan.framingAt, w.plan.framingEnd), 0
		}
	case <-timer.C:
	case <-w.halted:
		return errHalted
	}
	return nil
}

// firstByte is a body whose first Read is made ahead of time.
type firstByte struct {
	ready chan struct{} // It is closed once b, n and err are set.
	b     [1]byte
	n     int
	err   error
	rest  io.Reader
}

func (f *firstByte) fetch() {
	defer close(f.ready)
	f.n, f.err = readSome(f.rest, f.b[:])
}

func (f *firstByte) Read(p []byte) (int, error) {
	<-f.ready
	if f.n == 0 && f.err == nil {
		return f.rest.Read(p)
	}
	n := copy(p, f.b[:f.n])
	f.n = 0
	return n, f.err
}

// awaitContinue reports whether to send the body (RFC 9110, section 10.1.1).
func (w *writer) awaitContinue() bool {
	w.trace.Wait100Continue()
	timer := time.NewTimer(w.conn.settings.ExpectContinueTimeout)
	defer timer.Stop()
	select {
	case send := <-w.decision:
		return send
	case <-timer.C:
		return true
	case <-w.halted:
		return false
	}
}

func (w *writer) sendChunks() error {
	for {
		n, eof, err := w.read(h1wire.ChunkPrefix)
		if err != nil {
			return err
		}
		if n > 0 {
			w.out = h1wire.CloseChunk(w.out, n)
		}
		if eof && !w.closesLast {
			if err := w.closeBody(); err != nil { // Its Close may set the trailers.
				return err
			}
		}
		if eof {
			w.out, err = w.appendEnd(w.out)
			if err != nil {
				return err
			}
		}
		if err := w.flush(eof); err != nil || eof {
			return err
		}
	}
}

// sendUnframed sends a body that ends only with the connection, as a tunnel's does.
func (w *writer) sendUnframed() error {
	for {
		n, eof, err := w.read(0)
		if err != nil {
			return err
		}
		w.out = w.out[:len(w.out)+n]
		if err := w.flush(eof); err != nil {
			return err
		}
		if eof {
			return w.closeBody()
		}
	}
}

func (w *writer) sendSized() error {
	length := w.plan.length
	sent, err := w.sendFile()
	for eof := false; err == nil && !eof; {
		var n int
		n, eof, err = w.read(0)
		sent += int64(n)
		switch wrong := message.CheckLength(length, sent, eof, errExcess); {
		case err == errHalted && sent == length:
			return nil // Only the check for an excess was cut short.
		case err != nil:
		case wrong != nil:
			err = bodyError{measureExcess(wrong, w.source, length, sent)}
		case n > 0:
			w.out = w.out[:len(w.out)+n]
			err = w.flush(sent == length)
		}
	}
	if err != nil {
		return err
	}
	return w.closeBody()
}

// sendFile lets a cleartext conn take a file its own way, which on a socket is
// sendfile, up to the declared length.
func (w *writer) sendFile() (int64, error) {
	to, ok := w.conn.wire.public().(io.ReaderFrom)
	if !ok {
		return 0, nil
	}
	file := w.body.File()
	if file == nil {
		return 0, nil
	}
	if _, err := w.beginWrite(false); err != nil {
		return 0, err
	}
	sent, err := to.ReadFrom(io.LimitReader(file, w.plan.length))
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return sent, bodyError{fault}
	}
	return sent, err
}
