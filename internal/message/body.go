package message

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"
)

// These bound the copy that an attempt keeps of a body without GetBody.
const (
	KeepNone = 0
	// A server refuses a stream before it grants any credit, and most open with
	// a 64 KiB window.
	KeepSome = 128 << 10
	// HTTP/1.1 has no window, so the sockets at both ends may fill before a
	// refusal is read.
	KeepMuch = 8 << 20
)

// ErrNotRewindable is returned by Body.Rewind when too much has been read.
var ErrNotRewindable = errors.New("net/http: cannot rewind body after connection loss")

// Body is a request's body through all of its attempts. Each attempt reads it
// through a Reader, and the source is closed exactly once: when it is exhausted
// or replaced, or when nothing can want it any more. A nil Body stands for none
// in Open, Rewindable, Reclaim, Rewind, Settle, Close and AfterClose.
type Body struct {
	ctx      context.Context // It is the request's context.
	getBody  func() (io.ReadCloser, error)
	inMemory bool
	first    Reader // It saves the usual request an allocation.

	mu     sync.Mutex // It guards the rest, and the fields of Readers.
	source io.ReadCloser
	length int64  // It is -1 if unknown.
	kept   []byte // It holds what has been read of source, unless lost is set.
	lost   bool   // Some bytes of source are not in kept.
	err    error  // It is what ended source, and may be io.EOF.
	// reading is set across a Read of source, which may block. One that outlives
	// its attempt thus leaves its bytes in kept before the next begins.
	reading    bool
	closing    bool      // The source's Close is running on a goroutine of its own.
	sourceIdle sync.Cond // It signals the end of that Read, or of that Close.
	readBegun  bool      // A Read of source has begun.
	closed     bool
	closeErr   error // It is what the source's Close returned.
	read       int64 // It counts the bytes read from source.
	watched    bool  // Its progress is watched, so every read must go through a Reader.
	onClose    func()
	settled    bool // There will be no further attempt.
	current    *Reader
}

// NewBody returns the request's body, or nil if it has none.
func NewBody(req *http.Request) *Body {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	return newBody(req.Context(), req.Body, req.GetBody, req.ContentLength)
}

func newBody(ctx context.Context, source io.ReadCloser, getBody func() (io.ReadCloser, error), length int64) *Body {
	b := &Body{ctx: ctx, getBody: getBody, source: source, length: length}
	b.sourceIdle.L = &b.mu
	if b.length <= 0 {
		b.length = -1
	}
	switch unwrap(source).(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		b.inMemory = true
	}
	return b
}

var nopClosers = [...]reflect.Type{
	reflect.TypeOf(io.NopCloser(nil)),
	reflect.TypeOf(io.NopCloser(new(bytes.Reader))),
}

// unwrap sees through io.NopCloser.
func unwrap(r io.Reader) io.Reader {
	if t := reflect.TypeOf(r); t == nopClosers[0] || t == nopClosers[1] {
		r, _ = reflect.TypeAssert[io.Reader](reflect.ValueOf(r).Field(0))
	}
	return r
}

// Length is the declared length, or -1.
func (b *Body) Length() int64 { return b.length }

// Stored reports whether all of the body exists already, in memory or in a file.
// It may be called only before the body is read.
func (b *Body) Stored() bool {
	switch source := unwrap(b.source).(type) {
	case interface{ Stat() (fs.FileInfo, error) }:
		info, err := source.Stat()
		return err == nil && info.Mode().IsRegular()
	case io.ReaderAt:
		return true
	}
	return b.inMemory
}

// Open returns the Reader for the next attempt. Up to keep bytes of a body that
// has no GetBody are copied, so that Rewind can succeed.
func (b *Body) Open(keep int) *Reader {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.first
	if b.current != nil {
		r = new(Reader)
	}
	r.body = b
	if b.getBody == nil {
		r.keep = keep
	}
	b.current = r
	return r
}

// Rewindable reports whether the body can be sent again. Once a server may have
// processed it, the copy that some attempts keep does not count: a retry is not to
// depend on the protocol.
func (b *Body) Rewindable(processed bool) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.getBody != nil || b.intact() && (!processed || b.read == 0)
}

// Reclaim ends the current attempt's reading if the body can be sent again, and
// reports whether it can. Otherwise the attempt goes on undisturbed.
func (b *Body) Reclaim() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	r, can := b.current, b.getBody != nil || b.intact()
	if can && r != nil {
		r.keep = math.MaxInt // A Read that ends before Done must lose nothing.
	}
	b.mu.Unlock()
	if can {
		r.Done()
	}
	return can
}

// intact reports whether all that the source has given is in kept. mu is held.
func (b *Body) intact() bool { return !b.lost && (b.err == nil || b.err == io.EOF) }

// Rewind returns the body for another attempt: b itself if nothing of it is
// lost, or else a new one from GetBody.
func (b *Body) Rewind() (*Body, error) {
	if b == nil {
		return nil, nil
	}
	b.current.Done()
	b.mu.Lock()
	reusable := b.intact() && (!b.readBegun || b.getBody == nil)
	b.mu.Unlock()
	if reusable {
		return b, nil
	}
	b.Close()
	if b.getBody == nil {
		return nil, ErrNotRewindable
	}
	if !b.awaitIdleSource() {
		return nil, ContextError(b.ctx)
	}
	return b.Again()
}

// awaitIdleSource waits, while the request lasts, until nothing runs in a closed
// source. GetBody often seeks back in the same file, and a Read that came after
// that would take bytes from the next attempt.
func (b *Body) awaitIdleSource() bool {
	defer context.AfterFunc(b.ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sourceIdle.Broadcast()
	})()
	b.mu.Lock()
	defer b.mu.Unlock()
	for (b.reading || b.closing) && b.ctx.Err() == nil {
		b.sourceIdle.Wait()
	}
	return !b.reading && !b.closing
}

// Again returns an independent body from GetBody.
func (b *Body) Again() (*Body, error) {
	source, err := b.getBody()
	if err != nil {
		return nil, err
	}
	if source == nil || source == http.NoBody {
		source = io.NopCloser(new(bytes.Reader))
	}
	return newBody(b.ctx, source, b.getBody, b.length), nil
}

// Settle says that the current attempt is the last. The source is closed as
// soon as that attempt is done with it.
func (b *Body) Settle() {
	if b == nil {
		return
	}
	b.mu.Lock()
	b.settled = true
	done, closesQuickly := b.current.done, b.closed || b.inMemory
	b.mu.Unlock()
	switch {
	case done && closesQuickly:
		b.Close()
	case done:
		go b.Close() // A server's body reads on as it is closed, and the response must not wait.
	}
}

// Close ends the current attempt's reading and closes the source, which is all
// that can interrupt a Read of it. It does not wait for such a Read, as the
// source's own Close may.
func (b *Body) Close() {
	if b == nil {
		return
	}
	b.mu.Lock()
	b.settled, b.kept, b.lost = true, nil, true
	current := b.current
	b.mu.Unlock()
	current.Done()
	b.closeSource()
}

func (b *Body) closeSource() {
	b.mu.Lock()
	again, then := b.closed, b.onClose
	inBackground := !again && b.reading
	b.closed, b.onClose, b.closing = true, nil, b.closing || inBackground
	b.mu.Unlock()
	switch {
	case inBackground:
		go b.finishClose(then)
	case !again:
		b.finishClose(then)
	}
}

func (b *Body) finishClose(then func()) {
	err := b.source.Close()
	b.mu.Lock()
	b.closing, b.closeErr = false, err
	b.sourceIdle.Broadcast()
	b.mu.Unlock()
	if then != nil {
		then()
	}
}

// AfterClose runs f once the source is closed, which for a nil Body is now.
func (b *Body) AfterClose(f func()) {
	if b != nil {
		b.mu.Lock()
		closed := b.closed
		if !closed {
			b.onClose = f
		}
		b.mu.Unlock()
		if !closed {
			return
		}
	}
	f()
}

// Sent is how much of the source has been read, and whether that is all.
func (b *Body) Sent() (n int64, whole bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.read, b.err == io.EOF || b.read == b.length || b.lost && b.read == 0 // The last is a file for sendfile.
}

// Failed reports whether the source has ended in an error. A nil Body has not.
func (b *Body) Failed() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err != nil && b.err != io.EOF || b.err == io.EOF && b.closeErr != nil
}

// FailedWith reports whether err is or wraps an error that the source gave.
func (b *Body) FailedWith(err error) bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	readErr, closeErr := b.err, b.closeErr
	b.mu.Unlock()
	if readErr == io.EOF {
		readErr = closeErr
	}
	// Some errors are not comparable, so that errors.Is would never match them.
	return readErr != nil && (errors.Is(err, readErr) || !reflect.ValueOf(readErr).Comparable())
}

// Peek reads ahead, before the first attempt, until it has n bytes or the body
// ends, but no longer than wait. It reports how much it has, and whether that
// is the whole body. Nothing is lost to the attempts.
func (b *Body) Peek(ctx context.Context, n int, wait time.Duration) (have int, whole bool) {
	if b.inMemory {
		b.readAhead(n)
	} else {
		done := make(chan struct{})
		go func() { // It ends with the source's Read, which Close interrupts.
			defer close(done)
			b.readAhead(n)
		}()
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-done:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.kept), b.err == io.EOF
}

func (b *Body) readAhead(n int) {
	buf := make([]byte, min(n, 16<<10))
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.kept) < n && b.err == nil && !b.settled && b.current == nil {
		if b.reading { // An earlier Peek is still in the source.
			b.sourceIdle.Wait()
			continue
		}
		got := b.readSource(buf)
		b.kept = append(b.kept, buf[:got]...)
	}
}

// readSource is called with mu held, and releases it meanwhile.
func (b *Body) readSource(p []byte) (n int) {
	b.reading, b.readBegun = true, true
	b.mu.Unlock()
	var err error
	defer func() { // The source may panic.
		b.mu.Lock()
		b.reading, b.err = false, err
		b.read += int64(n)
		b.sourceIdle.Broadcast()
	}()
	n, err = b.source.Read(p)
	return n
}

// file returns the source if it is a file of which nothing has been read.
func (b *Body) file() *os.File {
	if f, ok := unwrap(b.source).(*os.File); ok && !b.readBegun && !b.watched {
		return f
	}
	return nil
}
