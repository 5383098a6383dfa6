package tune

import "time"

const (
	// busyShare of the CPU goes to handshakes when other work wants it too.
	// It replaces the conns that the lab's storm-hang loses, with room to spare.
	busyShare = 0.25
	// cpuBurst, for each core, lets a few hundred conns open without a pause.
	cpuBurst = 200 * time.Millisecond
	// firstCost is assumed until a handshake has been measured.
	firstCost = time.Millisecond
)

// HandshakeCPU rations the CPU time of TLS handshakes, over all origins.
type HandshakeCPU struct {
	debt time.Duration // spent and not yet earned back
	at   time.Time
	cost Typical
}

// Measured records what one handshake took.
func (h *HandshakeCPU) Measured(cpu time.Duration) {
	if cpu > 0 {
		h.cost.Jump(cpu) // preemption only ever makes a sample too long
	}
}

// Cost is the CPU time that a handshake is expected to take.
func (h *HandshakeCPU) Cost() time.Duration {
	if cost := h.cost.Value(); cost > 0 {
		return cost
	}
	return firstCost
}

// Earn brings the ration up to now. With spare, nothing else wanted the CPU.
func (h *HandshakeCPU) Earn(now time.Time, cores int, spare bool) {
	share := busyShare
	if spare {
		share = 1
	}
	elapsed := min(max(now.Sub(h.at), 0), time.Hour)
	h.debt = max(h.debt-time.Duration(float64(elapsed)*share*float64(cores)), 0)
	h.at = now
}

// Take reserves the CPU for one handshake, if the ration has it.
func (h *HandshakeCPU) Take(cores int) bool {
	if h.debt >= cpuBurst*time.Duration(cores) {
		return false
	}
	h.debt += h.Cost()
	return true
}
