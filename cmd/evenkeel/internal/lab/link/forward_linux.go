package link

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// packetsInFlight covers 1 Gbit/s for 390 ms.
	packetsInFlight = 1 << 15
	// minWait makes the forwarder deliver in batches at high rates.
	minWait = 100 * time.Microsecond
	// lateAfter is the least error that counts in [Host.Late]. On a long link
	// it is a quarter of the delay.
	lateAfter = 2 * time.Millisecond
)

type packet struct {
	due time.Time
	n   int
	buf [1500]byte // A TUN device's MTU is 1,500 bytes.
}

var packets = sync.Pool{New: func() any { return new(packet) }}

// forward carries one direction, in order, until the link is closed.
func (l *Link) forward(from, to *Host, direction uint64) {
	inFlight := make(chan *packet, packetsInFlight)
	l.forwarding.Go(func() {
		defer close(inFlight)
		l.collect(from, newShaper(l.config, direction), inFlight)
	})
	l.forwarding.Go(func() {
		tolerance := max(lateAfter, l.config.Delay/4)
		for p := range inFlight {
			from.sleepUntil(p.due)
			if time.Since(p.due) > tolerance {
				from.Late.Add(1)
			}
			_, _ = to.tun.Write(p.buf[:p.n]) // It fails only once the link is closed.
			packets.Put(p)
		}
	})
}

func (l *Link) collect(from *Host, s *shaper, inFlight chan<- *packet) {
	for p := new(packet); ; {
		var err error
		p.n, err = from.tun.Read(p.buf[:])
		if err != nil {
			return
		}
		if version := p.buf[0] >> 4; version != 4 {
			continue // The only other packets are IPv6 router solicitations.
		}
		from.Sent.Add(1)
		loss := math.Float64frombits(l.loss.Load())
		if l.blackhole.Load() {
			loss = 1
		}
		var v verdict
		p.due, v = s.admit(time.Now(), p.n, loss)
		switch {
		case v == lost:
			from.Lost.Add(1)
		case v == overflowed || len(inFlight) == cap(inFlight):
			from.Overflowed.Add(1)
		default:
			inFlight <- p
			p = packets.Get().(*packet)
		}
	}
}

// sleepUntil uses a timerfd, because Go's own timers round up to a millisecond
// in an idle process. It returns at once when the link is closed.
func (h *Host) sleepUntil(t time.Time) {
	wait := time.Until(t)
	if wait <= 0 {
		return
	}
	timer, err := h.timer.SyscallConn()
	if err != nil {
		return
	}
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(wait, minWait)))}
	if timer.Control(func(fd uintptr) { err = unix.TimerfdSettime(int(fd), 0, &spec, nil) }) == nil && err == nil {
		var expirations [8]byte
		_, _ = h.timer.Read(expirations[:])
	}
}
