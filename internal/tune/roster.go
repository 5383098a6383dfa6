package tune

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// A resolver that rotates is trusted to name a live address again within
	// rotationAnswers answers, or within rotationTime if that is sooner.
	rotationAnswers = 30
	rotationTime    = 2 * time.Minute
	// MaxAddresses bounds what one origin remembers.
	MaxAddresses = 1024
)

// Roster turns a resolver's answers into the set of addresses to use. Usually
// that is the last answer. But some resolvers name a different part of the
// fleet each time, and following them would drain conns without end.
type Roster struct {
	seen      map[netip.AddrPort]sighting
	answers   int
	lastSize  int
	rotatedAt int // In this answer an address last came back in exchange for another.
}

type sighting struct {
	answer int
	at     time.Time
}

// Update takes an answer that is not empty, and returns the addresses to use:
// first the answer's own, with the two families alternating (RFC 8305).
func (r *Roster) Update(now time.Time, answer []netip.AddrPort) []netip.AddrPort {
	if r.seen == nil {
		r.seen = make(map[netip.AddrPort]sighting)
	}
	r.answers++
	var listed []netip.AddrPort
	returned, stayed := false, 0
	for _, addr := range answer[:min(len(answer), MaxAddresses)] {
		switch last, known := r.seen[addr]; {
		case last.answer == r.answers:
			continue
		case known && last.answer == r.answers-1:
			stayed++
		case known:
			returned = true
		}
		r.seen[addr] = sighting{r.answers, now}
		listed = append(listed, addr)
	}
	switch swapped := stayed < r.lastSize; {
	case len(listed) < r.lastSize:
		r.rotatedAt = 0 // A shorter answer is a removal.
	case stayed == len(listed):
		r.rotatedAt = 0 // Two equal answers in a row name the whole fleet.
	case returned && swapped:
		r.rotatedAt = r.answers
	}
	r.lastSize = len(listed)

	listed = alternate(listed)
	answered := len(listed)
	for addr, last := range r.seen {
		switch {
		case last.answer == r.answers:
		case r.answers-last.answer > rotationAnswers || now.Sub(last.at) > rotationTime || len(r.seen) > MaxAddresses:
			delete(r.seen, addr)
		case r.Rotating():
			listed = append(listed, addr)
		}
	}
	slices.SortFunc(listed[answered:], netip.AddrPort.Compare)
	return listed
}

// Rotating reports whether answers are taken as parts of a larger fleet.
func (r *Roster) Rotating() bool {
	return r.rotatedAt > 0 && r.answers-r.rotatedAt < rotationAnswers/3
}

func alternate(addrs []netip.AddrPort) []netip.AddrPort {
	var same, other []netip.AddrPort
	for _, addr := range addrs {
		if addr.Addr().Is4() == addrs[0].Addr().Is4() {
			same = append(same, addr)
		} else {
			other = append(other, addr)
		}
	}
	addrs = addrs[:0]
	for i := range max(len(same), len(other)) {
		addrs = append(addrs, same[min(i, len(same)):min(i+1, len(same))]...)
		addrs = append(addrs, other[min(i, len(other)):min(i+1, len(other))]...)
	}
	return addrs
}
