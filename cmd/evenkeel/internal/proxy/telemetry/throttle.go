package telemetry

import (
	"log/slog"
	"sync"
	"time"
)

// A Throttle holds back lines that repeat, and logs how many it held back.
type Throttle struct {
	log *slog.Logger

	mu     sync.Mutex // It guards spells.
	spells map[Line]*spell
}

// Line is a kind of line. Its fields come from the config or a fixed set, never from a caller.
type Line struct{ Like, Route, Upstream, Reason string }

// Pace allows so many lines of a kind in each spell.
type Pace struct {
	Lines int
	Every time.Duration
}

// A spell begins with a line of a kind that has none under way.
type spell struct {
	left  int // Below zero, it counts the lines that were held back.
	timer *time.Timer
}

// NewThrottle returns a throttle that reports to log.
func NewThrottle(log *slog.Logger) *Throttle { return &Throttle{log: log, spells: map[Line]*spell{}} }

// Allow reports whether a line may be logged, and counts it if not.
func (t *Throttle) Allow(line Line, pace Pace) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.spells[line]
	if s == nil {
		s = &spell{pace.Lines, time.AfterFunc(pace.Every, func() { t.end(line) })}
		t.spells[line] = s
	}
	s.left--
	return s.left >= 0
}

func (t *Throttle) end(line Line) {
	t.mu.Lock()
	s := t.spells[line]
	delete(t.spells, line)
	t.mu.Unlock()
	t.report(line, s)
}

// Flush logs the counts that are not due yet.
func (t *Throttle) Flush() {
	t.mu.Lock()
	spells := t.spells
	t.spells = map[Line]*spell{}
	t.mu.Unlock()
	for line, s := range spells {
		s.timer.Stop()
		t.report(line, s)
	}
}

func (t *Throttle) report(line Line, s *spell) {
	if s == nil || s.left >= 0 {
		return
	}
	args := []any{"count", -s.left, "like", line.Like}
	for _, label := range [][2]string{{"route", line.Route}, {"upstream", line.Upstream}, {"reason", line.Reason}} {
		if label[1] != "" {
			args = append(args, label[0], label[1])
		}
	}
	t.log.Warn("lines were suppressed", args...)
}
