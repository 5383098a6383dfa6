// Package tally turns snapshots, whose origins are unbounded and can be
// forgotten, into a bounded set of series whose counters never fall.
package tally

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"evenkeel.example/evenkeel"
)

// Source is metrics.Source, which this package cannot import.
type Source interface {
	Stats() evenkeel.Stats
}

// Group is a set of named sources. The zero value is empty.
type Group struct {
	places places

	mu      sync.Mutex // It guards ledgers.
	ledgers map[string]*ledger
}

// DefaultName names a source that was given alone.
const DefaultName = "default"

// Single returns a group that holds s alone.
func Single(s Source) *Group {
	g := new(Group)
	g.Set(DefaultName, s)
	return g
}

// Set puts s under name, in place of any source that is there.
func (g *Group) Set(name string, s Source) {
	name = label(name)
	g.mu.Lock()
	l, found := g.ledgers[name]
	if !found {
		if g.ledgers == nil {
			g.ledgers = make(map[string]*ledger)
		}
		g.ledgers[name] = &ledger{name: name, places: &g.places, source: s, series: make(map[Key]*Series)}
	}
	g.mu.Unlock()
	if found {
		l.replace(s)
	}
}

// Delete removes name and its series.
func (g *Group) Delete(name string) {
	g.mu.Lock()
	l := g.ledgers[label(name)]
	delete(g.ledgers, label(name))
	g.mu.Unlock()
	if l != nil {
		l.end()
	}
}

// Series reads every source and returns the group's series.
func (g *Group) Series() []Series {
	var all []Series
	others := make(Values)
	for _, l := range g.list() {
		all = append(all, l.read(others)...)
	}
	return append(all, g.places.others(others)...)
}

// Snapshots reads every source, and returns what each said by its name.
func (g *Group) Snapshots() map[string]evenkeel.Stats {
	all := make(map[string]evenkeel.Stats)
	for _, l := range g.list() {
		all[l.name] = l.current().Stats()
	}
	return all
}

func (g *Group) list() []*ledger {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.ledgers))
}

// label makes s valid UTF-8, without which both exporters fail a whole scrape.
func label(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
