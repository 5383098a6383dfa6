package message

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"sync"
)

// A decoder reads the members of a gzip stream (RFC 1952). gzip.Reader withholds
// the end of each until its checksum and the next member's header have come, so
// here that reads only the headers. A decoder is some 90 KB, and so is pooled.
type decoder struct {
	in      bufio.Reader
	header  gzip.Reader
	inflate io.ReadCloser

	next      memberPart
	sum, size uint32 // These are of the member's content so far.
}

type memberPart uint8

const (
	memberHeader memberPart = iota
	memberContent
	memberTrailer
)

const trailerSize = 8

var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.inflate = flate.NewReader(&d.in)
	return d
}}

func (d *decoder) reset(wire io.Reader) {
	d.in.Reset(wire)
	d.next = memberHeader
}

// Read never waits for the wire once it has something to give.
func (d *decoder) Read(p []byte) (n int, err error) {
	for err == nil && len(p) > 0 {
		switch {
		case d.next == memberTrailer && (n == 0 || d.in.Buffered() >= trailerSize):
			err = d.readTrailer()
		case n > 0:
			return n, nil
		case d.next == memberHeader:
			err = d.readHeader()
		default:
			n, err = d.readContent(p)
		}
	}
	return n, err
}

// readHeader gives io.EOF if there is no other member.
func (d *decoder) readHeader() error {
	if err := d.header.Reset(&d.in); err != nil {
		return err
	}
	d.next, d.sum, d.size = memberContent, 0, 0
	return d.inflate.(flate.Resetter).Reset(&d.in, nil)
}

func (d *decoder) readContent(p []byte) (int, error) {
	n, err := d.inflate.Read(p)
	d.sum = crc32.Update(d.sum, crc32.IEEETable, p[:n])
	d.size += uint32(n)
	if err == io.EOF {
		d.next, err = memberTrailer, nil
	}
	return n, err
}

func (d *decoder) readTrailer() error {
	trailer, err := d.in.Peek(trailerSize)
	if err != nil {
		return Truncated(err)
	}
	if binary.LittleEndian.Uint64(trailer) != uint64(d.size)<<32|uint64(d.sum) {
		return gzip.ErrChecksum
	}
	d.next = memberHeader
	_, err = d.in.Discard(trailerSize)
	return err
}
