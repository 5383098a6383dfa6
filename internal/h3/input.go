package h3

import (
	"bytes"
	"io"
	"sync"

	"github.com/quic-go/quic-go/quicvarint"

	"evenkeel.example/evenkeel/internal/message"
)

// The frames of RFC 9114, section 7.2.
const (
	frameData        = 0
	frameHeaders     = 1
	frameCancelPush  = 3
	frameSettings    = 4
	framePushPromise = 5
	frameGoAway      = 7
	frameMaxPushID   = 0xd
	frameReserved    = 0x21

	// frameHeaderRoom holds the type of a frame that we send, and any length.
	frameHeaderRoom = 1 + 8
)

func appendFrameHeader(b []byte, kind byte, length int) []byte {
	return quicvarint.Append(append(b, kind), uint64(length))
}

// An input reads a stream's frames. It has one reader, beside which drain may run.
type input struct {
	from io.Reader
	// ended, if set, is told why nothing more can come, before the reader is.
	ended func(error)

	buffered []byte     // It is a part of space, and only the reader uses it.
	space    [2048]byte // It holds the whole of a small reply.

	mu       sync.Mutex // It guards the rest.
	reading  bool       // A Read of from is under way.
	readDone sync.Cond  // It signals the end of that Read.
	drained  [][]byte
	err      error
}

func (in *input) init(from io.Reader, ended func(error)) {
	in.from, in.ended, in.readDone.L = from, ended, &in.mu
}

// pull reads what follows the buffered bytes.
func (in *input) pull(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.reading && len(in.drained) == 0 {
		in.readDone.Wait()
	}
	n := 0
	if len(in.drained) > 0 {
		n = copy(p, in.drained[0])
		in.drained[0] = in.drained[0][n:]
		if len(in.drained[0]) == 0 {
			in.drained[0], in.drained = nil, in.drained[1:]
		}
	} else if in.err == nil {
		n = in.readSource(p)
	}
	if n > 0 {
		return n, nil
	}
	return 0, in.err
}

// readSource needs mu, and lets go of it meanwhile.
func (in *input) readSource(p []byte) int {
	in.reading = true
	in.mu.Unlock()
	n, err := in.from.Read(p)
	if err != nil && in.ended != nil {
		in.ended(err)
	}
	in.mu.Lock()
	in.reading, in.err = false, err
	in.readDone.Broadcast()
	return n
}

// drain takes the rest of a stream whose end is known, which is at most its
// window. quic-go forgets unread bytes when the server closes the connection,
// as it may as soon as they are acknowledged.
func (in *input) drain() {
	const least, most = 4 << 10, 256 << 10
	in.mu.Lock()
	defer in.mu.Unlock()
	var space []byte
	for size := least; in.err == nil; {
		if in.reading {
			in.readDone.Wait()
			continue
		}
		if len(space) == 0 {
			space, size = make([]byte, size), min(4*size, most)
		}
		if n := in.readSource(space); n > 0 {
			in.drained, space = append(in.drained, space[:n]), space[n:]
		}
	}
}

// discardEnd reads until the stream ends, or has shown that more was left of it
// than an empty frame or trailers.
func (in *input) discardEnd() {
	for left := len(in.space); left > 0; {
		n, err := in.pull(in.space[:])
		if err != nil {
			return
		}
		left -= n
	}
}

// atEnd reports, without waiting, whether the stream is known to have ended well.
func (in *input) atEnd() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.buffered) == 0 && len(in.drained) == 0 && in.err == io.EOF
}

func (in *input) fill() error {
	for len(in.buffered) == 0 {
		n, err := in.pull(in.space[:])
		in.buffered = in.space[:n]
		if err != nil {
			return err
		}
	}
	return nil
}

// Read gives bytes or an error, never both.
func (in *input) Read(p []byte) (int, error) {
	if len(in.buffered) == 0 && len(p) >= len(in.space) {
		return in.pull(p)
	}
	err := in.fill()
	n := copy(p, in.buffered)
	in.buffered = in.buffered[n:]
	return n, err
}

// varint gives io.EOF only if the stream ends before its first byte.
func (in *input) varint() (value uint64, err error) {
	if err := in.fill(); err != nil {
		return 0, err
	}
	size := 1 << (in.buffered[0] >> 6)
	value, in.buffered = uint64(in.buffered[0]&0x3f), in.buffered[1:]
	for range size - 1 {
		if err := in.fill(); err != nil {
			return 0, message.Truncated(err)
		}
		value, in.buffered = value<<8|uint64(in.buffered[0]), in.buffered[1:]
	}
	return value, nil
}

// frame reads a frame's header.
func (in *input) frame() (kind uint64, length int64, err error) {
	kind, err = in.varint()
	if err != nil {
		return 0, 0, err
	}
	size, err := in.varint()
	return kind, int64(size), message.Truncated(err)
}

// knownFrame passes over the frames of extensions. It stops at those of HTTP/2,
// which are errors (section 7.2.8).
func (in *input) knownFrame() (kind uint64, length int64, err error) {
	const lastOfHTTP2 = 9
	for {
		kind, length, err = in.frame()
		if err != nil || kind <= lastOfHTTP2 || kind == frameMaxPushID {
			return kind, length, err
		}
		if err := in.skip(length); err != nil {
			return 0, 0, err
		}
	}
}

func (in *input) skip(length int64) error {
	for length > 0 {
		if err := in.fill(); err != nil {
			return message.Truncated(err)
		}
		n := min(length, int64(len(in.buffered)))
		in.buffered, length = in.buffered[n:], length-n
	}
	return nil
}

// payload is valid until the next read. Memory is taken only as bytes come.
func (in *input) payload(length int64) (b []byte, err error) {
	if length <= int64(len(in.buffered)) {
		b, in.buffered = in.buffered[:length], in.buffered[length:]
		return b, nil
	}
	var whole bytes.Buffer
	_, err = io.CopyN(&whole, in, length)
	return whole.Bytes(), message.Truncated(err)
}
