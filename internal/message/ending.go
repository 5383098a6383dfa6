package message

import "io"

// Failed reports whether the source has ended in an error. A nil Body has not.
func (b *Body) Failed() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err != nil && b.err != io.EOF
}

// Finished reports whether no attempt will read any more of the body.
func (r *Reader) Finished() bool {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.settled && r.done && b.current == r
}
