package tally

import "evenkeel.example/evenkeel"

// Sample names one value of a metric.
type Sample struct {
	Metric *Metric
	// Label is the value of Metric.Label, if it has one.
	Label string
}

// Values holds the samples of one origin.
type Values map[Sample]float64

func valuesOf(o *evenkeel.OriginStats) Values {
	v := make(Values, 2*len(Metrics))
	for _, m := range Metrics {
		m.read(o, func(text string, value float64) { v[Sample{m, label(text)}] += value })
	}
	return v
}

// fellSince reports whether any counter is lower than it was.
func (v Values) fellSince(before Values) bool {
	for s, was := range before {
		if s.Metric.Kind == Counter && v[s] < was {
			return true
		}
	}
	return false
}

// clearGauges leaves what is true of an origin that is no longer there.
func (v Values) clearGauges() {
	for s := range v {
		switch s.Metric.Kind {
		case UpDown:
			v[s] = 0
		case Gauge:
			delete(v, s)
		}
	}
}

// add takes in one origin's snapshot. If v is shared with other origins it
// gets no gauges, which do not sum.
func (v Values) add(now, before Values, shared bool) {
	for s, value := range now {
		switch {
		case s.Metric.Kind == Counter:
			v[s] += value - before[s]
		case s.Metric.Kind == UpDown:
			v[s] += value
		case !shared:
			v[s] = value
		}
	}
}
