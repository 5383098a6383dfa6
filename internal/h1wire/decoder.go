// Package h1wire is the syntax of HTTP/1.1 that requests and replies share: field
// lines, and bodies with their framing. The client's engine and the proxy's
// server are both built on it.
package h1wire

import (
	"bytes"
	"io"
	"net/http"

	"evenkeel.example/evenkeel/internal/message"
)

// A Decoder reads the body of a message, once its owner has read the head and
// set Stage and Left. A method that fails for an interruption can be called
// again, and one that fails for anything else fails again.
type Decoder struct {
	In    Input
	Rules Rules
	Stage Stage

	// Scanned is how many unread bytes are known to hold no empty line.
	Scanned int
	// Left is what remains of the body, or of its current chunk.
	Left int64
	// Trailer is set once the body has ended.
	Trailer http.Header

	overhead int64 // It counts chunk framing beyond what the data justifies.
}

// Stage is what a Decoder expects next.
type Stage uint8

// The stages that the owner of a Decoder sets or looks for are exported.
const (
	AtHead Stage = iota
	InSized
	InUnframed
	AtChunkSize
	inChunk
	atChunkEnd
	AtTrailer
	AtEnd
)

// Reset makes d ready for the next message on its conn.
func (d *Decoder) Reset() { *d = Decoder{In: d.In, Rules: d.Rules} }

// FindEmptyLine returns the length of the unread bytes up to the end of the
// first empty line that follows another line, or 0.
func (d *Decoder) FindEmptyLine() int {
	b := d.In.Unread()
	for {
		i := bytes.IndexByte(b[d.Scanned:], '\n')
		if i < 0 {
			d.Scanned = len(b)
			return 0
		}
		i += d.Scanned
		if i >= 1 && b[i-1] == '\n' || i >= 2 && b[i-1] == '\r' && b[i-2] == '\n' {
			return i + 1
		}
		d.Scanned = i + 1
	}
}

// Read gives the body. It returns io.EOF with the last bytes where it can.
func (d *Decoder) Read(p []byte) (n int, err error) {
	switch d.Stage {
	case AtEnd:
	case InUnframed:
		n, err = d.In.read(p)
		if err == io.EOF {
			d.Stage = AtEnd
		}
	case InSized:
		n, err = d.readData(p)
		if d.Left == 0 {
			d.Stage = AtEnd
		}
	default:
		n, err = d.readChunks(p)
	}
	if d.Stage == AtEnd {
		return n, io.EOF
	}
	return n, err
}

// readData reads some of the next d.Left bytes.
func (d *Decoder) readData(p []byte) (int, error) {
	n, err := d.In.read(p[:min(int64(len(p)), d.Left)])
	d.Left -= int64(n)
	return n, message.Truncated(err)
}
