package h2

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// maxDebugData bounds what a GOAWAY adds to an error's text.
const maxDebugData = 256

// peerSettings are the server's, or what is assumed until they are known.
type peerSettings struct {
	known         bool
	settled       bool // The server's opening WINDOW_UPDATE, if any, has come as well.
	settleAlarm   alarm
	maxStreams    int
	maxFrame      int
	maxHeaderList int64
	streamWindow  int64
}

func (c *conn) onSettings(frame *http2.SettingsFrame) error {
	if frame.IsAck() {
		err := c.onSettingsAck()
		c.trySettling()
		return err
	}
	p := &c.peer
	if !p.known {
		p.known, p.maxStreams = true, unlimitedStreams
		c.prefaces.noteReceived()
	}
	window := p.streamWindow
	for i := range frame.NumSettings() {
		setting := frame.Setting(i)
		err := setting.Valid()
		if setting.ID == http2.SettingEnablePush && setting.Val != 0 { // RFC 9113, section 6.5.2, forbids it.
			err = http2.ConnectionError(http2.ErrCodeProtocol)
		}
		if err != nil {
			return violated(asViolation(err, nil).code, "invalid setting %v", setting)
		}
		switch setting.ID {
		case http2.SettingMaxConcurrentStreams:
			p.maxStreams = int(min(setting.Val, math.MaxInt32))
		case http2.SettingMaxFrameSize:
			p.maxFrame = int(setting.Val)
		case http2.SettingMaxHeaderListSize:
			p.maxHeaderList = int64(setting.Val)
		case http2.SettingInitialWindowSize:
			window = int64(setting.Val)
		case http2.SettingHeaderTableSize:
			c.out.encoder.resizeTable(setting.Val)
		}
	}
	if err := c.resizeStreamWindows(window); err != nil {
		return err
	}
	_ = c.out.framer.WriteSettingsAck()
	c.wakeWriter()
	c.publish()
	return nil
}

// trySettling is for when the server has acknowledged our preface. The
// acknowledgement may overtake its opening WINDOW_UPDATE, so a server whose
// streams want more than the conn's first window gets a round trip to send one.
func (c *conn) trySettling() {
	p := &c.peer
	switch {
	case p.settled || !c.pings.timed:
	case c.outflow.granted > initialWindow || p.streamWindow <= initialWindow+1: // Some servers count 64 KiB as one byte more.
		c.settle()
	default:
		p.settleAlarm.fireBy(c, c.now()+max(c.pings.rtt, time.Millisecond), func(c *conn) {
			c.mu.Lock()
			defer c.unlock()
			c.settle()
		})
	}
}

// settle notes that the server has got past its own preface.
func (c *conn) settle() {
	if c.peer.settled {
		return
	}
	c.peer.settled, c.outflow.early = true, 0
	c.peer.settleAlarm.stop()
	c.publish()
	if len(c.outflow.senders) > 0 { // They now wait for the real window.
		c.wakeWriter()
	}
}

func (c *conn) onReset(frame *http2.RSTStreamFrame) error {
	s, err := c.streamOf(frame.FrameHeader)
	if s == nil {
		return err
	}
	outcome := exchange.Failed
	// Each of these codes asks for the request to be sent again.
	if (frame.ErrCode == http2.ErrCodeRefusedStream || frame.ErrCode == http2.ErrCodeHTTP11Required) && !s.replyBegun {
		outcome = exchange.Refused
	}
	s.end(outcome, http2.StreamError{StreamID: s.id, Code: frame.ErrCode, Cause: errFromPeer})
	return nil
}

// onGoAway turns away the streams that the server will not process. A second
// GOAWAY may name fewer (RFC 9113, section 6.8), and need not repeat the reason.
func (c *conn) onGoAway(frame *http2.GoAwayFrame) {
	debug := frame.DebugData()
	g := &goAwayError{lastID: frame.LastStreamID, code: frame.ErrCode, debug: string(debug[:min(len(debug), maxDebugData)])}
	first := c.goAway
	if g.code == http2.ErrCodeEnhanceYourCalm && (first == nil || first.code != g.code) {
		c.events.enhanceYourCalm, c.events.pings, c.events.resets = true, c.pings.sent, c.resets
	}
	if first != nil {
		g.lastID = min(g.lastID, first.lastID)
		g.code, g.debug = cmp.Or(first.code, g.code), cmp.Or(first.debug, g.debug)
	}
	c.goAway = g
	refusal := g.refusal()
	c.retire(exchange.GoAway, refusal)
	for id, s := range c.streams {
		switch {
		case id <= g.lastID:
		case s.replyBegun: // The server contradicts itself, so trust neither claim.
			s.end(exchange.Failed, refusal)
		default:
			s.end(exchange.Refused, refusal)
		}
	}
}
