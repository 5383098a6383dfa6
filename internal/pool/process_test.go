package pool

import (
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestPoolsOfAProcessGiveUpTheirLongestIdleConns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := process.share
		defer func() { process.share = share }()
		process.share, process.restTill = func() int64 { return 16 }, time.Time{} // Each bubble has its own clock.
		s := newServer()
		var origins []*Origin
		for range 40 {
			o := s.origin(t, nil)
			if err := s.call(o, time.Second); err != nil {
				t.Fatal(err)
			}
			origins = append(origins, o)
		}
		within(t, "descriptors in use", int(process.open.Load()), 8, 17)
		expect(t, "closes in the first pool", origins[0].pool.Snapshots()[0].Closes[exchange.Surplus], 1)
		expect(t, "idle conns in the last", origins[39].pool.Snapshots()[0].Conns.Idle, 1)
		for ReclaimDescriptors() {
		}
		expect(t, "descriptors once all are reclaimed", process.open.Load(), 0)
	})
}

func TestSweepsSlowDownWithTheConnsOfTheWholeProcess(t *testing.T) {
	d := descriptors{holders: map[*Origin]bool{}}
	for range 499 {
		d.count(new(Origin), 0, 1)
	}
	expect(t, "with few", d.stretch(time.Second), time.Second)
	d.count(new(Origin), 0, 9501)
	expect(t, "with 10,000", d.stretch(time.Second), 21*time.Second)
}
