package h2

import (
	"time"

	"golang.org/x/net/http2"
)

const (
	// noiseBurst and noiseEvery allow far more frames that carry no reply
	// than any server needs for keep-alive, and far fewer than a flood has.
	noiseBurst = 10_000
	noiseEvery = time.Millisecond
	// noisePerFrame is what a frame of real work may bring in its train: a
	// PING, a reset, WINDOW_UPDATEs, or a reply that we no longer want.
	noisePerFrame = 8
	// maxUpdates covers a server that returns a few MiB of credit a byte at a time.
	maxUpdates = 8 << 20
	// maxBacklog bounds the frames that wait for a blocked writer.
	maxBacklog = 1 << 20
)

// noise is the budget for frames that advance no exchange. A server that
// overdraws it is flooding us (RFC 9113, section 10.5).
type noise struct {
	allowance  int64
	refilledAt time.Duration
	updates    int64 // WINDOW_UPDATEs that the data we sent could explain
	strays     int64 // bytes of DATA that may have crossed our resets
}

func (n *noise) earn() { n.allowance = min(n.allowance+noisePerFrame, noiseBurst) }

func (n *noise) expectUpdates(sent int64) {
	n.earn()
	n.updates = min(n.updates+2*sent, maxUpdates) // for the stream and the conn
}

func (n *noise) takeUpdate() bool {
	if n.updates == 0 {
		return false
	}
	n.updates--
	return true
}

func (n *noise) expectStrays(window int64) { n.strays = min(n.strays+window, defaultConnWindow) }

func (n *noise) takeStray(size int64) bool {
	if n.strays < size {
		return false
	}
	n.strays -= size
	return true
}

// tolerate charges a frame to the budget, a large one as several.
func (c *conn) tolerate(frame http2.FrameHeader) error {
	n := &c.noise
	passed := (c.source.lastRead() - n.refilledAt).Truncate(noiseEvery)
	n.allowance = min(n.allowance+int64(passed/noiseEvery), noiseBurst)
	n.refilledAt += passed
	if n.allowance -= 1 + int64(frame.Length)/minFrameSize; n.allowance < 0 {
		return violated(http2.ErrCodeEnhanceYourCalm, "flood of %v frames", frame.Type)
	}
	return nil
}
