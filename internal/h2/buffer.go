package h2

import "sync"

// The sizes of chunks: a short reply, a frame, and a piece of a bulk body.
const (
	smallChunk  = 2 << 10
	mediumChunk = 16 << 10
	largeChunk  = 64 << 10
)

// A chunk is pooled memory, of which space[start:end] is in use.
type chunk struct {
	space      []byte
	start, end int
	next       *chunk
	home       *sync.Pool
}

var smallChunks, mediumChunks, largeChunks sync.Pool

// newChunk returns the smallest chunk that holds n bytes, or else the largest.
func newChunk(n int) *chunk {
	home, size := &largeChunks, largeChunk
	switch {
	case n <= smallChunk:
		home, size = &smallChunks, smallChunk
	case n <= mediumChunk:
		home, size = &mediumChunks, mediumChunk
	}
	if c, ok := home.Get().(*chunk); ok {
		return c
	}
	return &chunk{space: make([]byte, size), home: home}
}

func (c *chunk) recycle() {
	c.start, c.end, c.next = 0, 0, nil
	c.home.Put(c)
}

// A buffer is a queue of bytes. It holds no memory when it is empty.
type buffer struct {
	head, tail *chunk
	size       int
}

func (b *buffer) write(p []byte) {
	b.size += len(p)
	for len(p) > 0 {
		if b.tail == nil {
			b.head = newChunk(len(p))
			b.tail = b.head
		} else if b.tail.end == len(b.tail.space) {
			b.tail.next = newChunk(b.size)
			b.tail = b.tail.next
		}
		n := copy(b.tail.space[b.tail.end:], p)
		b.tail.end += n
		p = p[n:]
	}
}

func (b *buffer) read(p []byte) (n int) {
	for n < len(p) && b.head != nil {
		c := b.head
		copied := copy(p[n:], c.space[c.start:c.end])
		n += copied
		c.start += copied
		if c.start == c.end {
			b.dropHead()
		}
	}
	b.size -= n
	return n
}

func (b *buffer) reset() {
	for b.head != nil {
		b.dropHead()
	}
	b.size = 0
}

func (b *buffer) dropHead() {
	c := b.head
	b.head = c.next
	if b.head == nil {
		b.tail = nil
	}
	c.recycle()
}
