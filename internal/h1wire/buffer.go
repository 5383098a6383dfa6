package h1wire

import (
	"math/bits"
	"sync"
)

// SmallestBuffer is net/http's default size for reading and for writing.
const SmallestBuffer = 4 << 10

// buffers holds spare buffers of SmallestBuffer << index bytes, up to 256 KiB.
var buffers [7]sync.Pool

// A Buffer is memory that is used again after Free.
type Buffer struct{ Bytes []byte }

func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / SmallestBuffer) }

// NewBuffer returns a buffer of at least size bytes, with anything in them.
func NewBuffer(size int) *Buffer {
	if class := sizeClass(size); class < len(buffers) {
		if b, ok := buffers[class].Get().(*Buffer); ok {
			return b
		}
		size = SmallestBuffer << class
	}
	return &Buffer{make([]byte, size)}
}

// Free lets the next NewBuffer have b.
func (b *Buffer) Free() {
	if class := sizeClass(len(b.Bytes)); class < len(buffers) {
		buffers[class].Put(b)
	}
}
