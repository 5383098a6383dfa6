package h1

import (
	"bytes"
	"net/http"
	"strconv"

	"evenkeel.example/evenkeel/internal/message"
)

// The limits on chunk framing are net/http's. Without the second and third, a
// server could keep a reader busy for ever on extensions and next to no data.
const (
	maxChunkLine     = 4096     // This includes its CRLF.
	freeOverhead     = 16       // Each chunk gets this much, besides twice its length.
	maxChunkOverhead = 16 << 10 // This is allowed beyond what is free.
)

// readChunks gives as much of a chunked body (RFC 9112, section 7.1) as it can,
// and waits only while it has nothing to give.
func (d *decoder) readChunks(p []byte) (n int, err error) {
	bufferedOnly := d.in.bufferedOnly
	for err == nil && d.stage != atEnd && (n < len(p) || d.stage != inChunk) {
		d.in.bufferedOnly = bufferedOnly || n > 0
		switch d.stage {
		case atChunkSize:
			err = d.readChunkSize()
		case inChunk:
			var got int
			got, err = d.readData(p[n:])
			if d.left == 0 {
				d.stage = atChunkEnd
			}
			n += got
		case atChunkEnd:
			err = d.readChunkEnd()
		default:
			err = d.readTrailer()
		}
	}
	d.in.bufferedOnly = bufferedOnly
	if n > 0 && isInterruption(err) {
		return n, nil
	}
	return n, message.Truncated(err)
}

func (d *decoder) readChunkSize() error {
	line, err := d.bufferChunkLine()
	if err != nil {
		return err
	}
	size, err := parseChunkSize(line)
	if err != nil {
		return err
	}
	overhead := max(0, d.overhead+int64(len(line))-freeOverhead-2*min(size, maxChunkOverhead))
	if overhead > maxChunkOverhead {
		return errChunkOverhead
	}
	d.in.skip(len(line))
	d.left, d.overhead, d.stage = size, overhead, inChunk
	if size == 0 {
		d.stage = atTrailer
	}
	return nil
}

func (d *decoder) bufferChunkLine() ([]byte, error) {
	for {
		b := d.in.unread()
		if i := bytes.IndexByte(b[:min(len(b), maxChunkLine)], '\n'); i >= 0 {
			return b[:i+1], nil
		}
		if len(b) >= maxChunkLine {
			return nil, http.ErrLineTooLong
		}
		if err := d.in.fill(); err != nil {
			return nil, err
		}
	}
}

func parseChunkSize(line []byte) (int64, error) {
	switch cr := bytes.IndexByte(line, '\r'); {
	case cr < 0:
		return 0, errBareLF
	case cr != len(line)-2:
		return 0, errStrayCR
	}
	digits, _, _ := bytes.Cut(bytes.TrimRight(line, " \t\r\n"), []byte(";"))
	size, err := strconv.ParseUint(string(digits), 16, 63)
	switch {
	case len(digits) == 0:
		return 0, errNoChunkSize
	case err == nil && len(digits) <= 16:
		return int64(size), nil
	case len(digits) >= 16:
		return 0, errHugeChunk
	}
	return 0, errBadChunkSize
}

func (d *decoder) readChunkEnd() error {
	found, err := d.skipCRLF()
	switch {
	case err != nil:
		return err
	case !found:
		return errChunkUnended
	}
	d.stage = atChunkSize
	return nil
}

func (d *decoder) skipCRLF() (found bool, err error) {
	for d.in.buffered() < 2 {
		if err := d.in.fill(); err != nil {
			return false, err
		}
	}
	found = bytes.HasPrefix(d.in.unread(), []byte("\r\n"))
	if found {
		d.in.skip(2)
	}
	return found, nil
}

// readTrailer reads what follows the last chunk, which must fit the read buffer.
func (d *decoder) readTrailer() error {
	if empty, err := d.skipCRLF(); empty || err != nil {
		if empty {
			d.stage = atEnd
		}
		return err
	}
	n := d.findEmptyLine()
	for ; n == 0 && d.in.buffered() < d.in.size; n = d.findEmptyLine() {
		if err := d.in.fill(); err != nil {
			return err
		}
	}
	text := d.in.unread()[:n]
	switch {
	case n == 0 || n > d.in.size:
		return errTrailerTooLong
	case text[0] == '\n' || !bytes.HasSuffix(text, []byte("\r\n\r\n")):
		return errBareLF
	}
	trailer, _, err := parseFields(string(text))
	if err != nil {
		return err
	}
	d.in.skip(n)
	d.trailer, d.stage = trailer, atEnd
	return nil
}

// A chunk's data is read into place first, and its size put before it afterwards.
const (
	chunkPrefix = len("7fffffffffffffff\r\n")
	chunkSuffix = len("\r\n")
)

// closeChunk makes a chunk of the n bytes that lie chunkPrefix past the end of
// b, within its capacity. It moves b up to meet them, as b is seldom the longer.
func closeChunk(b []byte, n int) []byte {
	var room [chunkPrefix]byte
	size := append(strconv.AppendInt(room[:0], int64(n), 16), "\r\n"...)
	gap := chunkPrefix - len(size)
	chunk := b[gap : len(b)+chunkPrefix+n]
	copy(chunk, b)
	copy(chunk[len(b):], size)
	return append(chunk, "\r\n"...)
}

// appendLastChunk ends a chunked body.
func appendLastChunk(b []byte, trailer http.Header) []byte {
	b = appendFields(append(b, "0\r\n"...), trailer, func(string) bool { return false })
	return append(b, "\r\n"...)
}
