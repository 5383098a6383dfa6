package h1wire

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/message"
)

// The limits on chunk framing are net/http's. Without the second and third, a
// peer could keep a reader busy for ever on extensions and next to no data.
const (
	maxChunkLine     = 4096     // This includes its CRLF.
	freeOverhead     = 16       // Each chunk gets this much, besides twice its length.
	maxChunkOverhead = 16 << 10 // This is allowed beyond what is free.
)

// readChunks gives as much of a chunked body (RFC 9112, section 7.1) as it can,
// and waits only while it has nothing to give.
func (d *Decoder) readChunks(p []byte) (n int, err error) {
	bufferedOnly := d.In.BufferedOnly
	for err == nil && d.Stage != AtEnd && (n < len(p) || d.Stage != inChunk) {
		d.In.BufferedOnly = bufferedOnly || n > 0
		switch d.Stage {
		case AtChunkSize:
			err = d.readChunkSize()
		case inChunk:
			var got int
			got, err = d.readData(p[n:])
			if d.Left == 0 {
				d.Stage = atChunkEnd
			}
			n += got
		case atChunkEnd:
			err = d.readChunkEnd()
		default:
			err = d.readTrailer()
		}
	}
	d.In.BufferedOnly = bufferedOnly
	if n > 0 && IsInterruption(err) {
		return n, nil
	}
	return n, message.Truncated(err)
}

func (d *Decoder) readChunkSize() error {
	line, err := d.bufferChunkLine()
	if err != nil {
		return err
	}
	size, err := parseChunkSize(line)
	if err != nil {
		return err
	}
	if d.Rules == Strict && !plainExtension(line) {
		return errChunkExtension
	}
	overhead := max(0, d.overhead+int64(len(line))-freeOverhead-2*min(size, maxChunkOverhead))
	if overhead > maxChunkOverhead {
		return errChunkOverhead
	}
	d.In.Skip(len(line))
	d.Left, d.overhead, d.Stage = size, overhead, inChunk
	if size == 0 {
		d.Stage = AtTrailer
	}
	return nil
}

func (d *Decoder) bufferChunkLine() ([]byte, error) {
	for {
		b := d.In.Unread()
		if i := bytes.IndexByte(b[:min(len(b), maxChunkLine)], '\n'); i >= 0 {
			return b[:i+1], nil
		}
		if len(b) >= maxChunkLine {
			return nil, http.ErrLineTooLong
		}
		if err := d.In.Fill(); err != nil {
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

// plainExtension reports whether a chunk's line has no control character, and
// leaves no quotation open that another parser would follow past its end.
func plainExtension(line []byte) bool {
	_, extension, ok := bytes.Cut(line[:len(line)-len("\r\n")], []byte(";"))
	if !ok {
		return true
	}
	quoted := false
	for i := 0; i < len(extension); i++ {
		switch {
		case extension[i] == '"':
			quoted = !quoted
		case extension[i] == '\\' && quoted:
			i++
		}
	}
	return !quoted && httpguts.ValidHeaderFieldValue(string(extension))
}

func (d *Decoder) readChunkEnd() error {
	found, err := d.skipCRLF()
	switch {
	case err != nil:
		return err
	case !found:
		return errChunkUnended
	}
	d.Stage = AtChunkSize
	return nil
}

func (d *Decoder) skipCRLF() (found bool, err error) {
	for d.In.Buffered() < 2 {
		if err := d.In.Fill(); err != nil {
			return false, err
		}
	}
	found = bytes.HasPrefix(d.In.Unread(), []byte("\r\n"))
	if found {
		d.In.Skip(2)
	}
	return found, nil
}

// readTrailer reads what follows the last chunk, which must fit the read buffer.
func (d *Decoder) readTrailer() error {
	if empty, err := d.skipCRLF(); empty || err != nil {
		if empty {
			d.Stage = AtEnd
		}
		return err
	}
	n := d.FindEmptyLine()
	for ; n == 0 && d.In.Buffered() < d.In.Size; n = d.FindEmptyLine() {
		if err := d.In.Fill(); err != nil {
			return err
		}
	}
	text := d.In.Unread()[:n]
	switch {
	case n == 0 || n > d.In.Size:
		return errTrailerTooLong
	case text[0] == '\n' || !bytes.HasSuffix(text, []byte("\r\n\r\n")):
		return errBareLF
	}
	trailer, _, err := ParseFields(string(text), d.Rules, nil, nil)
	if err != nil {
		return err
	}
	d.In.Skip(n)
	d.Trailer, d.Stage = trailer, AtEnd
	return nil
}

// IsChunked reports whether a Transfer-Encoding's value is chunked and nothing else.
func IsChunked(value string) bool {
	return len(value) == len("chunked") && strings.EqualFold(value, "chunked") // The length rules out case folding beyond ASCII.
}

// TakeTrailerKeys returns the announced trailers, with no values yet.
func TakeTrailerKeys(h http.Header) (trailer http.Header, err error) {
	for key := range message.AnnouncedTrailers(h["Trailer"]) {
		switch {
		case message.FramingField(key):
			return nil, Malformed("bad trailer key", key)
		case trailer == nil:
			trailer = http.Header{key: nil}
		default:
			trailer[key] = nil
		}
	}
	delete(h, "Trailer")
	return trailer, nil
}
