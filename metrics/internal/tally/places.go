package tally

import "sync"

// MaxSources is how many sources of one group get series of their own. With one
// origin each, a group then stays near 14,000.
const MaxSources = 250

// OtherSources names the series that sums the sources past MaxSources.
const OtherSources = "(other)"

// places bounds the series of a group.
type places struct {
	mu    sync.Mutex // It guards the rest, and is taken after a ledger's.
	taken int
	other Values // It has the counters of the sources that got no place, or is nil.
}

func (p *places) take() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken == MaxSources {
		return false
	}
	p.taken++
	return true
}

func (p *places) free() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken--
}

// addOther takes in what the counters of one origin have gained.
func (p *places) addOther(now, before Values) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.other == nil {
		p.other = make(Values)
	}
	for s, value := range now {
		if s.Metric.Kind == Counter {
			p.other[s] += value - before[s]
		}
	}
}

// others adds the counters to what the sources without a place have now. It returns
// no series if there has never been such a source.
func (p *places) others(now Values) []Series {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.other == nil {
		return nil
	}
	now.add(p.other, nil, true)
	return []Series{{Transport: OtherSources, Values: now}}
}
