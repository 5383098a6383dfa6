package inbound

import (
	"bytes"
	"errors"
	"strconv"
)

// errFraming makes net/http's server answer 400 and close the connection.
var errFraming = errors.New("the request's length is ambiguous")

// framing follows the HTTP/1 requests on a connection, to refuse those whose
// end a proxy in front of us could place elsewhere (RFC 9112, section 6.3).
// net/http's server settles such requests silently, and leaves a handler no
// sign of it. All other faults are left to that server, which also bounds the
// length of a line.
type framing struct {
	state   framingState
	partial []byte // It is the start of a line that the last read cut.
	skip    uint64 // This many bytes of the body or chunk are still to come.
	begun   bool   // A request has been seen, so HTTP/2 can no longer begin.

	// These describe the head being read: it is HTTP/1.0, it has a
	// Content-Length, and it has a Transfer-Encoding.
	old, sized, encoded bool
}

type framingState uint8

const (
	atRequestLine framingState = iota
	inHead
	inBody
	atChunkSize
	inChunk
	inTrailer
	unframed // The bytes are HTTP/2, or TLS records.
)

// midBody reports whether some of a request's body is still to be read.
func (f *framing) midBody() bool { return f.state >= inBody }

// scan takes the next bytes. If one of their lines must be refused, it returns
// how many bytes there are up to that line's end, and false. That never
// completes a head or a body.
func (f *framing) scan(p []byte) (int, bool) {
	for at := 0; at < len(p) && f.state != unframed; {
		if f.state == inBody || f.state == inChunk {
			n := min(f.skip, uint64(len(p)-at))
			at, f.skip = at+int(n), f.skip-n
			if f.skip == 0 && f.state == inBody {
				f.state = atRequestLine
			} else if f.skip == 0 {
				f.state = atChunkSize
			}
			continue
		}
		end := bytes.IndexByte(p[at:], '\n')
		if end < 0 {
			f.partial = append(f.partial, p[at:]...)
			break
		}
		line := p[at : at+end]
		if f.partial != nil {
			line, f.partial = append(f.partial, line...), nil
		}
		if !f.line(bytes.TrimSuffix(line, []byte("\r"))) {
			return at + end + 1, false
		}
		at += end + 1
	}
	return len(p), true
}

func (f *framing) line(line []byte) bool {
	switch f.state {
	case atRequestLine:
		if string(line) == "PRI * HTTP/2.0" && !f.begun {
			f.state = unframed
		} else if len(line) > 0 {
			*f = framing{state: inHead, begun: true, old: bytes.HasSuffix(line, []byte("/1.0"))}
		}
	case inHead:
		return f.headLine(line)
	case atChunkSize:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 63)
		f.state, f.skip = inChunk, size+uint64(len("\r\n"))
		if size == 0 && err == nil {
			f.state = inTrailer
		}
		return err == nil
	case inTrailer:
		if len(line) == 0 {
			f.state = atRequestLine
		}
	}
	return true
}

func (f *framing) headLine(line []byte) bool {
	if len(line) == 0 {
		f.state = atRequestLine
		if f.encoded {
			f.state = atChunkSize
		} else if f.skip > 0 {
			f.state = inBody
		}
		return true
	}
	switch line[0] {
	case ' ', '\t': // Parsers disagree on whether to join a folded line.
		return false
	case 'C', 'c':
		if value, ok := fieldValue(line, "content-length:"); ok {
			length, err := strconv.ParseUint(string(value), 10, 63)
			f.sized, f.skip = true, length
			return err == nil && !f.encoded
		}
	case 'T', 't':
		if _, ok := fieldValue(line, "transfer-encoding:"); ok {
			f.encoded = true
			return !f.sized && !f.old
		}
	}
	return true
}

func fieldValue(line []byte, name string) ([]byte, bool) {
	if len(line) < len(name) || line[len(name)-1] != ':' || !bytes.EqualFold(line[:len(name)], []byte(name)) {
		return nil, false
	}
	return bytes.TrimSpace(line[len(name):]), true
}
