package h1wire

import (
	"net/http"
	"slices"
	"strconv"

	"evenkeel.example/evenkeel/internal/message"
)

// AppendFields writes valid fields in the order of their keys. spelling may be nil.
func AppendFields(b []byte, h http.Header, omit func(key string) bool, spelling *Spelling) []byte {
	if len(h) == 0 {
		return b
	}
	keys := make([]string, 0, 32) // A constant capacity keeps it on the stack.
	for key := range h {
		if !omit(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		name, values := key, h[key]
		if spelling != nil && len(values) > 0 {
			name = spelling.Of(key, values)
		}
		for _, value := range values {
			b = AppendField(b, name, value)
		}
	}
	return b
}

// AppendField writes one valid field.
func AppendField(b []byte, key, value string) []byte {
	return append(append(append(append(b, key...), ": "...), message.TrimSpace(value)...), "\r\n"...)
}

// A chunk's data is read into place first, and its size put before it afterwards.
const (
	ChunkPrefix = len("7fffffffffffffff\r\n")
	ChunkSuffix = len("\r\n")
)

// CloseChunk makes a chunk of the n bytes that lie ChunkPrefix past the end of
// b, within its capacity. It moves b up to meet them, as b is seldom the longer.
func CloseChunk(b []byte, n int) []byte {
	var room [ChunkPrefix]byte
	size := append(strconv.AppendInt(room[:0], int64(n), 16), "\r\n"...)
	gap := ChunkPrefix - len(size)
	chunk := b[gap : len(b)+ChunkPrefix+n]
	copy(chunk, b)
	copy(chunk[len(b):], size)
	return append(chunk, "\r\n"...)
}

// AppendLastChunk ends a chunked body.
func AppendLastChunk(b []byte, trailer http.Header) []byte {
	b = AppendFields(append(b, "0\r\n"...), trailer, func(string) bool { return false }, nil)
	return append(b, "\r\n"...)
}
