package h1

import (
	"math/bits"
	"sync"
)

// smallestBuffer is net/http's default size for reading and for writing.
const smallestBuffer = 4 << 10

// buffers holds spare buffers of smallestBuffer << index bytes, up to 256 KiB.
var buffers [7]sync.Pool

type buffer struct{ bytes []byte }

func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / smallestBuffer) }

// newBuffer returns a buffer of at least size bytes, with anything in them.
func newBuffer(size int) *buffer {
	if class := sizeClass(size); class < len(buffers) {
		if b, ok := buffers[class].Get().(*buffer); ok {
			return b
		}
		size = smallestBuffer << class
	}
	return &buffer{make([]byte, size)}
}

func (b *buffer) free() {
	if class := sizeClass(len(b.bytes)); class < len(buffers) {
		buffers[class].Put(b)
	}
}
