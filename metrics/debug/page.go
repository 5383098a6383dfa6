package debug

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/internal/tally"
)

// maxRows keeps the page small enough to open during an incident.
const maxRows = 100

// page is what the template shows.
type page struct {
	Time    time.Time
	Filter  string
	Refresh int  // It is in seconds, and zero turns reloading off.
	Named   bool // The rows need their transport's name.

	Origins, Troubled, Hidden int
	Rate                      uint64
	InFlight, Waiting         int
	Rows                      []row
}

// row is one origin.
type row struct {
	Transport string
	evenkeel.OriginStats
	// Recent holds the increase of the counters during the window.
	Recent   recent
	Troubles []string
}

type recent struct {
	Requests, Shed, Dials, DialErrors, Retries, RetriesDenied, WindowStalls uint64
	// Failed counts 5xx replies, and errors other than a caller's cancel.
	Failed uint64
	// Wait is the mean of the waits for a connection that ended.
	Wait time.Duration
}

func newPage(before, now map[string]evenkeel.Stats, filter string) page {
	p := page{Time: time.Now().UTC(), Filter: filter}
	filter = strings.ToLower(filter)
	for name, stats := range now {
		p.Named = p.Named || name != tally.DefaultName
		earlier := make(map[tally.Key]evenkeel.OriginStats)
		for _, o := range before[name].Origins {
			earlier[tally.Key{Origin: o.Origin, Proxy: o.Proxy}] = o
		}
		for _, o := range stats.Origins {
			if !strings.Contains(strings.ToLower(name+" "+o.Origin), filter) {
				continue
			}
			r := row{Transport: name, OriginStats: o, Recent: increase(earlier[tally.Key{Origin: o.Origin, Proxy: o.Proxy}], o)}
			r.Troubles = troubles(r)
			p.add(r)
		}
	}
	slices.SortFunc(p.Rows, func(a, b row) int {
		return cmp.Or(
			cmp.Compare(len(b.Troubles), len(a.Troubles)),
			cmp.Compare(b.Recent.Requests, a.Recent.Requests),
			cmp.Compare(b.Requests, a.Requests),
			cmp.Compare(a.Transport, b.Transport),
			cmp.Compare(a.Origin, b.Origin),
			cmp.Compare(a.Proxy, b.Proxy),
		)
	})
	p.Rows = p.Rows[:min(len(p.Rows), maxRows)]
	p.Hidden = p.Origins - len(p.Rows)
	return p
}

func (p *page) add(r row) {
	p.Rows = append(p.Rows, r)
	p.Origins++
	p.Rate += r.Recent.Requests
	p.InFlight += r.InFlight
	p.Waiting += r.Waiting
	if len(r.Troubles) > 0 {
		p.Troubled++
	}
}

func increase(before, now evenkeel.OriginStats) recent {
	fell := false
	diff := func(before, now uint64) uint64 {
		fell = fell || now < before
		return now - before
	}
	r := recent{
		Requests:      diff(before.Requests, now.Requests),
		Failed:        diff(failed(before), failed(now)),
		Shed:          diff(before.Shed, now.Shed),
		Dials:         diff(before.Dials, now.Dials),
		DialErrors:    diff(before.DialErrors, now.DialErrors),
		Retries:       diff(before.Retries, now.Retries),
		RetriesDenied: diff(before.RetriesDenied, now.RetriesDenied),
		WindowStalls:  diff(before.WindowStalls, now.WindowStalls),
	}
	if waits := diff(before.Queued, now.Queued); waits > 0 {
		r.Wait = (now.QueueTime - before.QueueTime) / time.Duration(waits)
	}
	if fell { // The origin was forgotten, or its transport replaced.
		return increase(evenkeel.OriginStats{}, now)
	}
	return r
}

func failed(o evenkeel.OriginStats) uint64 {
	n := o.Replies["5xx"]
	for cause, failures := range o.Failures {
		if cause != evenkeel.CauseCanceled {
			n += failures
		}
	}
	return n
}
