package h2

import (
	"time"

	"golang.org/x/net/http2"
)

const (
	// floodBurst and floodRefill allow far more frames that carry no reply
	// than any server needs for keep-alive, and far fewer than a flood has.
	floodBurst  = 10_000
	floodRefill = time.Millisecond
	// allowancePerFrame is what a frame of real work may cause: a
	// PING, a reset, WINDOW_UPDATEs, or a reply that we no longer want.
	allowancePerFrame = 8
	// maxUpdates covers a server that returns a few MiB of credit a byte at a time.
	maxUpdates = 8 << 20
	// maxBacklog bounds the frames that wait for a blocked writer.
	maxBacklog = 1 << 20
)

// floodBudget is the budget for frames that advance no exchange. A server that
// overdraws it is flooding us (RFC 9113, section 10.5).
type floodBudget struct {
	allowance  int64
	refilledAt time.Duration
	updates    int64 // The data that we sent could explain so many WINDOW_UPDATEs.
	lateData   int64 // So many bytes of DATA may have crossed our resets.
}

func (n *floodBudget) earn() { n.allowance = min(n.allowance+allowancePerFrame, floodBurst) }

func (n *floodBudget) expectUpdates(sent int64) {
	n.earn()
	n.updates = min(n.updates+2*sent, maxUpdates) // The stream and the conn each get updates.
}

func (n *floodBudget) takeUpdate() bool {
	if n.updates == 0 {
		return false
	}
	n.updates--
	return true
}

func (n *floodBudget) expectLateData(window int64) {
	n.lateData = min(n.lateData+window, defaultConnWindow)
}

func (n *floodBudget) takeLateData(size int64) bool {
	if n.lateData < size {
		return false
	}
	n.lateData -= size
	return true
}

// chargeFrame charges a frame to the budget, a large one as several.
func (c *conn) chargeFrame(frame http2.FrameHeader) error {
	n := &c.floodBudget
	passed := (c.source.lastRead() - n.refilledAt).Truncate(floodRefill)
	n.allowance = min(n.allowance+int64(passed/floodRefill), floodBurst)
	n.refilledAt += passed
	n.allowance -= 1 + int64(frame.Length)/minFrameSize
	if n.allowance < 0 {
		return violated(http2.ErrCodeEnhanceYourCalm, "flood of %v frames", frame.Type)
	}
	return nil
}
