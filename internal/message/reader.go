package message

import (
	"errors"
	"io"
	"os"
)

// ErrAbandoned is what a Reader gives after Done.
var ErrAbandoned = errors.New("http: request body is no longer being sent")

// Reader is one attempt's view of a Body. One goroutine may Read while any
// other calls Done. It does not hold the body to its declared length, as
// AppendTo and SizedReader do.
type Reader struct {
	body *Body

	// Guarded by body.mu.
	keep   int // So much may be copied to body.kept.
	offset int // It is a position in body.kept.
	reads  int64
	done   bool
}

// Length is the declared length, or -1. It is never zero.
func (r *Reader) Length() int64 { return r.body.length }

// InMemory reports whether Read can neither block nor run the user's code.
func (r *Reader) InMemory() bool { return r.body.inMemory }

// File hands over the source, for sendfile, if it is an unread file. The engine
// then reads it directly, and still calls Done.
func (r *Reader) File() *os.File {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.file()
	if f == nil || r.done {
		return nil
	}
	b.readBegun, b.lost = true, true
	return f
}

// Read returns the source's errors unchanged.
func (r *Reader) Read(p []byte) (int, error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	r.reads++
	for b.reading && !r.done && r.offset == len(b.kept) {
		b.sourceIdle.Wait()
	}
	switch {
	case r.done:
		return 0, ErrAbandoned
	case r.offset < len(b.kept):
		n := copy(p, b.kept[r.offset:])
		r.offset += n
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	n := b.readSource(p)
	switch {
	case r.done: // The bytes belong to the next attempt.
		if !b.lost {
			b.kept = append(b.kept, p[:n]...)
		}
		return 0, ErrAbandoned
	case r.keep > 0 && !b.lost && !b.settled && len(b.kept)+n <= r.keep:
		b.kept = append(b.kept, p[:n]...)
		r.offset += n
	case n > 0:
		b.kept, b.lost, r.offset = nil, true, 0
	}
	return n, b.err
}

// Done says that the engine will read no more. It may be repeated, and a nil
// Reader ignores it. Once it returns, no Read of an in-memory body is under way
// or can begin, so the caller may reuse that memory. It may run the source's
// Close, which is the user's code: hold no lock, and do not call it on a
// goroutine that other exchanges depend on.
func (r *Reader) Done() {
	if r == nil {
		return
	}
	b := r.body
	b.mu.Lock()
	again := r.done
	r.done = true
	b.sourceIdle.Broadcast()
	for b.inMemory && b.reading {
		b.sourceIdle.Wait()
	}
	last, exhausted := b.settled && b.current == r, b.err == io.EOF
	b.mu.Unlock()
	switch {
	case again:
	case last:
		b.Close()
	case exhausted:
		b.closeSource()
	}
}

// Finish is Done for a body that has been read to its end. It returns the error
// of the source's Close, by which some report that what they gave was not whole.
func (r *Reader) Finish() error {
	if r == nil {
		return nil
	}
	r.Done()
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	return r.body.closeErr
}

// Watch must precede the first Read for Progress to see all of them.
func (r *Reader) Watch() {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	r.body.watched = true
}

// Progress is a number that changes whenever the engine takes more of the body.
// waiting is true if the engine, and not the source, is what holds the body up.
func (r *Reader) Progress() (mark int64, waiting bool) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	return r.reads, r.reads > 0 && !b.reading && !r.done && b.err == nil
}

// Finished reports whether no attempt will read any more of the body.
func (r *Reader) Finished() bool {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.settled && r.done && b.current == r
}
