package tally

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"evenkeel.example/evenkeel"
)

// MaxOrigins is how many origins of one source get series of their own. At
// about 55 series each, and one for each address, a source then stays near 6,000.
const MaxOrigins = 100

// Key identifies an origin within a source. The zero Key stands for all the
// origins past MaxOrigins.
type Key struct{ Origin, Proxy string }

// Overflow reports whether k stands for the origins past MaxOrigins.
func (k Key) Overflow() bool { return k == Key{} }

// Series holds the values of every metric for one origin.
type Series struct {
	Transport string
	Key
	Values Values
}

// A ledger keeps the running totals for one name.
//
// An origin keeps its series for good, even once the source has forgotten it.
// Handing the place to another would make the set of labels unbounded over
// time, and moving its total to the overflow would show there as a burst.
type ledger struct {
	name   string
	places *places

	// mu guards the rest. It is held across Stats, because snapshots that were
	// applied out of order would look like a restart and be counted twice.
	mu     sync.Mutex
	source Source
	last   map[Key]Values  // It is the source's previous snapshot.
	series map[Key]*Series // It stays empty if the source has no place of its own.
	// One of these is set for good, once the source has had an origin.
	placed, other bool
}

func (l *ledger) current() Source {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.source
}

func (l *ledger) replace(s Source) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.update()
	// Where identity cannot be told, update still notices counts that fall.
	if reflect.ValueOf(s).Comparable() && s != l.source {
		l.last = nil
	}
	l.source = s
}

// read returns the source's series. If it has none of its own, what it has now is added to others.
func (l *ledger) read(others Values) []Series {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.update()
	all := make([]Series, 0, len(l.series))
	for _, s := range l.series {
		all = append(all, Series{s.Transport, s.Key, maps.Clone(s.Values)})
	}
	if l.other {
		for _, now := range l.last {
			others.add(now, now, true) // The counters are in places already.
		}
	}
	return all
}

// end gives up the source's place.
func (l *ledger) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.placed {
		l.places.free()
	}
	l.placed, l.other = false, true
}

// update adds what has happened since the last snapshot.
func (l *ledger) update() {
	for _, s := range l.series {
		s.Values.clearGauges()
	}
	// The busiest origins have first claim on the places that are left.
	origins := slices.Clone(l.source.Stats().Origins)
	slices.SortStableFunc(origins, func(a, b evenkeel.OriginStats) int { return cmp.Compare(b.Requests, a.Requests) })

	if len(origins) > 0 && !l.placed && !l.other {
		l.placed = l.places.take()
		l.other = !l.placed
	}
	next := make(map[Key]Values, len(origins))
	for i := range origins {
		key := Key{origins[i].Origin, origins[i].Proxy}
		now, before := valuesOf(&origins[i]), l.last[key]
		if now.fellSince(before) {
			before = nil // The origin was forgotten and then met again.
		}
		if l.placed {
			s := l.seriesFor(key)
			s.Values.add(now, before, s.Overflow())
		} else {
			l.places.addOther(now, before)
		}
		next[key] = now
	}
	l.last = next
}

func (l *ledger) seriesFor(key Key) *Series {
	key = Key{label(key.Origin), label(key.Proxy)}
	if l.series[key] == nil && len(l.series) >= MaxOrigins {
		key = Key{}
	}
	s := l.series[key]
	if s == nil {
		s = &Series{Transport: l.name, Key: key, Values: make(Values)}
		l.series[key] = s
	}
	return s
}
