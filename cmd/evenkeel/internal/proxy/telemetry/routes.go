package telemetry

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// maxNames is how many routes, upstreams or files get series of their own. It is the
	// library's limit for a group of transports, and keeps a scrape near 2 MB.
	maxNames = 250
	// others is the label of the rest. No name in a config has brackets.
	others = "(other)"
)

// RouteName is the labels of a route. Several routes may share them.
type RouteName struct{ Listener, Name string }

// A Route finds its series at its first request, and keeps them. One without a name
// is for a listener's requests that match none.
type Route struct {
	Listener, Name string
	series         atomic.Pointer[routeSeries]
}

type routeSeries struct {
	label     string
	durations prometheus.Observer
	ok        atomic.Pointer[prometheus.Counter] // It counts plain 200s, once there has been one.
}

// Count adds a finished request.
func (m *Metrics) Count(r *Route, status int, reason string, took time.Duration) {
	s := r.series.Load()
	if s == nil {
		s = &routeSeries{label: m.labelFor(RouteName{r.Listener, r.Name})}
		s.durations = m.durations.WithLabelValues(r.Listener, s.label)
		r.series.Store(s)
	}
	s.durations.Observe(took.Seconds())
	usual := status == 200 && reason == ""
	if ok := s.ok.Load(); usual && ok != nil {
		(*ok).Inc()
		return
	}
	requests := m.requests.WithLabelValues(r.Listener, s.label, strconv.Itoa(status), reason)
	requests.Inc()
	if usual {
		s.ok.Store(new(requests))
	}
}

// labelFor gives a route a place if there is one left.
func (m *Metrics) labelFor(r RouteName) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Name != "" && !m.placed[r] {
		if len(m.placed) >= maxNames {
			return others
		}
		m.placed[r] = true
	}
	return r.Name
}

// KeepRoutes ends the series of all but the given routes, which frees their places.
func (m *Metrics) KeepRoutes(kept map[RouteName]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for r := range m.placed {
		if !kept[r] {
			delete(m.placed, r)
			labels := prometheus.Labels{"listener": r.Listener, "route": r.Name}
			m.requests.DeletePartialMatch(labels)
			m.durations.Delete(labels)
		}
	}
}
