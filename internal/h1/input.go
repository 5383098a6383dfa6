package h1

import (
	"io"

	"evenkeel.example/evenkeel/internal/sock"
)

// input is a buffered reader that loses nothing when a read is interrupted. It
// has no buffer until it first needs one.
type input struct {
	source       io.Reader // Each Read gives bytes, an error or both.
	size         int       // The first buffer has this size.
	buf          *buffer
	r, w         int   // The unread bytes are buf.bytes[r:w].
	err          error // It ended source, and is never an interruption.
	taken        int64 // It counts the bytes read from source.
	limit        int64 // Unless it is zero, reading stops when taken reaches it.
	bufferedOnly bool  // While it is set, source is not read.
}

func (in *input) buffered() int { return in.w - in.r }

// unread is valid until the next fill.
func (in *input) unread() []byte {
	if in.buf == nil {
		return nil
	}
	return in.buf.bytes[in.r:in.w]
}

func (in *input) skip(n int) { in.r += n }

// fill buffers at least one more byte, or fails. The buffer grows when it is
// full, so callers bound how much they leave unread.
func (in *input) fill() error {
	if err := in.fillError(); err != nil {
		return err
	}
	old, unread := in.buf, in.unread()
	switch {
	case old == nil:
		in.buf = newBuffer(in.size)
	case len(unread) == len(old.bytes):
		in.buf = newBuffer(2 * len(unread))
		copy(in.buf.bytes, unread)
		old.free()
	case in.r > 0:
		in.r, in.w = 0, copy(old.bytes, unread)
	}
	n, err := in.take(in.buf.bytes[in.w:])
	in.w += n
	return err
}

// read gives at least one byte, or fails. A large p is filled directly.
func (in *input) read(p []byte) (int, error) {
	if in.buffered() == 0 {
		if len(p) >= in.size && in.fillError() == nil {
			return in.take(p)
		}
		if err := in.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, in.unread())
	in.skip(n)
	return n, nil
}

func (in *input) fillError() error {
	switch {
	case in.err != nil:
		return in.err
	case in.bufferedOnly:
		return sock.ErrWouldBlock
	case in.limit > 0 && in.taken >= in.limit:
		return errSalvageTooLong
	}
	return nil
}

// take reads the source once. An error that comes with bytes waits for the next call.
func (in *input) take(p []byte) (int, error) {
	n, err := in.source.Read(p)
	in.taken += int64(n)
	if err != nil && !isInterruption(err) {
		in.err = err
	}
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (in *input) free() {
	if in.buf != nil {
		in.buf.free()
	}
	in.buf, in.r, in.w = nil, 0, 0
}

// isInterruption reports whether reading can go on after err. It cannot after a
// deadline of the user's.
func isInterruption(err error) bool {
	return err == sock.ErrWouldBlock
}
