package load

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// A meter measures what the process uses between begin and end.
type meter struct {
	profile     *os.File // It is nil if no profile was asked for.
	err         error
	first, last reading
}

type reading struct {
	at          time.Time
	cpu         time.Duration
	allocations uint64
}

func read() reading {
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	return reading{time.Now(), child.OwnCPU(), mem.Mallocs}
}

func newMeter(profile string) (m *meter, err error) {
	m = new(meter)
	if profile != "" {
		m.profile, err = os.Create(profile)
	}
	return m, err
}

func (m *meter) begin() {
	if m.profile != nil {
		m.err = pprof.StartCPUProfile(m.profile)
	}
	m.first = read()
}

func (m *meter) running() bool { return !m.first.at.IsZero() }

func (m *meter) end() { m.last = read() }

func (m *meter) report(o *Outcome) error {
	o.Cores = runtime.GOMAXPROCS(0)
	o.Metered = m.last.at.Sub(m.first.at)
	o.CPU = m.last.cpu - m.first.cpu
	o.Allocations = m.last.allocations - m.first.allocations
	if m.profile == nil {
		return nil
	}
	pprof.StopCPUProfile()
	return errors.Join(m.err, m.profile.Close())
}
