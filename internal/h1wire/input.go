package h1wire

import (
	"errors"
	"io"

	"evenkeel.example/evenkeel/internal/sock"
)

// ErrOverLimit is the error of an Input that has reached its Limit.
var ErrOverLimit = errors.New("http: abandoned response is too long to discard")

// Input is a buffered reader that loses nothing when a read is interrupted. It
// has no buffer until it first needs one.
type Input struct {
	Source       io.Reader // Each Read gives bytes, an error or both.
	Size         int       // The first buffer has this size.
	Err          error     // It ended Source, and is never an interruption.
	Taken        int64     // It counts the bytes read from Source.
	Limit        int64     // Unless it is zero, reading stops when Taken reaches it.
	BufferedOnly bool      // While it is set, Source is not read.

	buf  *Buffer
	r, w int // The unread bytes are buf.Bytes[r:w].
}

// Buffered is the number of unread bytes.
func (in *Input) Buffered() int { return in.w - in.r }

// Unread is valid until the next Fill.
func (in *Input) Unread() []byte {
	if in.buf == nil {
		return nil
	}
	return in.buf.Bytes[in.r:in.w]
}

// Skip drops the first n unread bytes.
func (in *Input) Skip(n int) { in.r += n }

// Fill buffers at least one more byte, or fails. The buffer grows when it is
// full, so callers bound how much they leave unread.
func (in *Input) Fill() error {
	if err := in.fillError(); err != nil {
		return err
	}
	old, unread := in.buf, in.Unread()
	switch {
	case old == nil:
		in.buf = NewBuffer(in.Size)
	case len(unread) == len(old.Bytes):
		in.buf = NewBuffer(2 * len(unread))
		copy(in.buf.Bytes, unread)
		old.Free()
	case in.r > 0:
		in.r, in.w = 0, copy(old.Bytes, unread)
	}
	n, err := in.take(in.buf.Bytes[in.w:])
	in.w += n
	return err
}

// read gives at least one byte, or fails. A large p is filled directly.
func (in *Input) read(p []byte) (int, error) {
	if in.Buffered() == 0 {
		if len(p) >= in.Size && in.fillError() == nil {
			return in.take(p)
		}
		if err := in.Fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, in.Unread())
	in.Skip(n)
	return n, nil
}

func (in *Input) fillError() error {
	switch {
	case in.Err != nil:
		return in.Err
	case in.BufferedOnly:
		return sock.ErrWouldBlock
	case in.Limit > 0 && in.Taken >= in.Limit:
		return ErrOverLimit
	}
	return nil
}

// take reads the source once. An error that comes with bytes waits for the next call.
func (in *Input) take(p []byte) (int, error) {
	n, err := in.Source.Read(p)
	in.Taken += int64(n)
	if err != nil && !IsInterruption(err) {
		in.Err = err
	}
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// Free drops what is unread, and gives the buffer back until the next Fill.
func (in *Input) Free() {
	if in.buf != nil {
		in.buf.Free()
	}
	in.buf, in.r, in.w = nil, 0, 0
}

// IsInterruption reports whether reading can go on after err. It cannot after a
// deadline of the user's.
func IsInterruption(err error) bool {
	return err == sock.ErrWouldBlock
}
