package h2

import (
	"bytes"

	"golang.org/x/net/http2/hpack"
)

// maxKnown fields cover most heads, and are quick to go through.
const maxKnown = 16

// An encoder writes field blocks. Most fields of a request are those of the one
// before, so it remembers their indexes, which saves up to three look-ups in maps each.
type encoder struct {
	table *hpack.Encoder
	block bytes.Buffer // It takes the output.
	known []knownField // These hold until the dynamic table changes.
}

// A knownField is encoded as one byte (RFC 7541, section 6.1).
type knownField struct {
	field hpack.HeaderField
	code  byte
}

func (e *encoder) init(tableLimit uint32) {
	e.table = hpack.NewEncoder(&e.block)
	e.table.SetMaxDynamicTableSizeLimit(tableLimit)
}

func (e *encoder) resizeTable(size uint32) {
	e.table.SetMaxDynamicTableSize(size)
	e.forget()
}

func (e *encoder) forget() {
	clear(e.known)
	e.known = e.known[:0]
}

func (e *encoder) write(f hpack.HeaderField) {
	for i := range e.known {
		if k := &e.known[i]; k.field == f {
			e.block.WriteByte(k.code)
			return
		}
	}
	start := e.block.Len()
	_ = e.table.WriteField(f)
	const indexed = 0x80
	switch code := e.block.Bytes()[start:]; {
	case code[0]&indexed == 0: // A literal may have been added to the table.
		e.forget()
	case len(code) == 1 && len(e.known) < maxKnown:
		e.known = append(e.known, knownField{f, code[0]})
	}
}

// shrink lets go of all but the table. The block must be empty.
func (e *encoder) shrink() { e.block, e.known = bytes.Buffer{}, nil }
