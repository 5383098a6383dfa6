package h2

import (
	"encoding/binary"
	"slices"
	"time"

	"golang.org/x/net/http2"
)

// maxUnanswered bounds the PINGs that are remembered for their RTT.
const maxUnanswered = 32

// pings are the frames of ours that the server must acknowledge.
type pings struct {
	sent       int
	unanswered []ping
	sinceReply int             // It counts the PINGs since the server last sent HEADERS or DATA.
	settings   []time.Duration // It holds the time at which each unacknowledged SETTINGS was sent.
	timed      bool
	rtt        time.Duration // It is the least seen, and is valid once timed is set.
}

type ping struct {
	id uint64
	at time.Duration
}

// replied notes HEADERS or DATA. Those that may have crossed a PING do not count.
func (p *pings) replied() {
	if len(p.unanswered) == 0 {
		p.sinceReply = 0
	}
}

func (c *conn) sendPing() {
	p := &c.pings
	p.sent++
	p.sinceReply++
	if len(p.unanswered) == maxUnanswered {
		p.unanswered = slices.Delete(p.unanswered, 0, 1)
	}
	p.unanswered = append(p.unanswered, ping{uint64(p.sent), c.now()})
	var data [8]byte
	binary.BigEndian.PutUint64(data[:], uint64(p.sent))
	_ = c.out.framer.WritePing(false, data)
	c.status.pinging.Store(true)
	c.floodBudget.earn()
	c.wakeWriter()
}

func (c *conn) onPing(frame *http2.PingFrame) {
	if !frame.IsAck() {
		_ = c.out.framer.WritePing(true, frame.Data)
		c.wakeWriter()
		return
	}
	p, id := &c.pings, binary.BigEndian.Uint64(frame.Data[:])
	if i := slices.IndexFunc(p.unanswered, func(sent ping) bool { return sent.id == id }); i >= 0 {
		c.timeAnswer(p.unanswered[i].at)
		p.unanswered = slices.Delete(p.unanswered, 0, i+1)
		c.status.pinging.Store(len(p.unanswered) > 0)
	}
}

func (c *conn) sendSettings(settings ...http2.Setting) {
	if len(c.pings.settings) < maxUnanswered {
		c.pings.settings = append(c.pings.settings, c.now())
		_ = c.out.framer.WriteSettings(settings...)
		c.wakeWriter()
	}
}

func (c *conn) onSettingsAck() error {
	p := &c.pings
	if len(p.settings) == 0 {
		return violated(http2.ErrCodeProtocol, "acknowledgement of SETTINGS that were not sent")
	}
	c.timeAnswer(p.settings[0])
	p.settings = slices.Delete(p.settings, 0, 1)
	return nil
}

func (c *conn) timeAnswer(sentAt time.Duration) {
	p, rtt := &c.pings, c.now()-sentAt
	if !p.timed || rtt < p.rtt {
		p.timed, p.rtt = true, rtt
	}
	c.events.timed, c.events.rtt = true, rtt
}
