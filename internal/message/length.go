package message

import (
	"io"
	"slices"
)

// CheckLength holds a request's body to its declared length, if it has one, once
// read bytes of it have come. ended says that no more will. Each protocol has
// its own phrase for an excess, which it passes as tooLong.
func CheckLength(declared, read int64, ended bool, tooLong error) error {
	switch {
	case declared < 0:
	case read > declared:
		return tooLong
	case read < declared && ended:
		return LengthError(declared, read)
	}
	return nil
}

// LengthError is the error for a body that is not as long as it was declared.
func LengthError(declared, actual int64) error {
	return Invalidf("http: ContentLength=%d with Body length %d", declared, actual)
}

// FitsIn reports whether the body is in memory and declares at most limit bytes,
// so that AppendTo can take it.
func (r *Reader) FitsIn(limit int64) bool {
	return r.InMemory() && r.Length() > 0 && r.Length() <= limit
}

// AppendTo appends the whole of a body for which FitsIn holds. It reads one byte
// more than was declared, and so needs that much room in b to avoid an allocation.
func (r *Reader) AppendTo(b []byte, tooLong error) ([]byte, error) {
	length := int(r.Length())
	b = slices.Grow(b, length+1)
	n, err := io.ReadFull(r, b[len(b):len(b)+length+1])
	if err == nil || err == io.EOF || err == io.ErrUnexpectedEOF {
		err = CheckLength(r.Length(), int64(n), true, tooLong)
	}
	if err != nil {
		return b, err
	}
	return b[:len(b)+n], nil
}

// A SizedReader holds a body to its declared length. The last bytes come only
// together with io.EOF, so that a server never takes an overlong body for a
// whole one.
type SizedReader struct {
	Body *Reader
	// TooLong is the error for an excess.
	TooLong error

	read int64
}

func (s *SizedReader) Read(p []byte) (int, error) {
	n, err := s.Body.Read(p)
	s.read += int64(n)
	for s.read == s.Body.Length() && err == nil {
		var excess int
		excess, err = s.Body.Read(make([]byte, 1))
		s.read += int64(excess)
	}
	if err := CheckLength(s.Body.Length(), s.read, err == io.EOF, s.TooLong); err != nil {
		return 0, err
	}
	return n, err
}
