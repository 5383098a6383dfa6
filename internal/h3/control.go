package h3

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/quicvarint"

	"evenkeel.example/evenkeel/internal/exchange"
)

// RFC 9114, sections 6.2 and 7.2.4.1, and RFC 9204, section 4.2.
const (
	streamControl, streamPush, streamEncoder, streamDecoder = 0, 1, 2, 3

	settingHeadLimit = 6
	// maxSettingsSize is the size of SETTINGS, in bytes, past which it is an attack.
	maxSettingsSize = 8 << 10
)

// sendSettings opens our control stream. By saying nothing of them, it allows the
// server neither pushes nor a dynamic table.
func (c *conn) sendSettings() (err error) {
	c.control, err = c.session.OpenUniStream()
	if err != nil {
		return err
	}
	settings := quicvarint.Append([]byte{settingHeadLimit}, uint64(c.headerLimit))
	return c.control.TryWriteAll(append(appendFrameHeader([]byte{streamControl}, frameSettings, len(settings)), settings...))
}

// sendProbe sends a frame that the server must acknowledge and ignore, since
// quic-go has no PING on demand. It does not block.
func (c *conn) sendProbe() {
	_ = c.control.TryWriteAll([]byte{frameReserved, 0}) // If it cannot go, the silence that follows is real.
}

// acceptStreams ends with the session, as do the goroutines that it starts.
func (c *conn) acceptStreams() {
	for {
		from, err := c.session.AcceptUniStream(context.Background())
		if err != nil {
			c.sessionEnded(err)
			return
		}
		go func() {
			if v, ok := errors.AsType[*violation](c.readStream(from)); ok {
				c.closeWithError(exchange.ProtocolError, v)
			}
		}()
	}
}

func (c *conn) readStream(from *quic.ReceiveStream) error {
	in := new(input)
	in.init(from, nil)
	kind, err := in.varint()
	switch {
	case err != nil:
		return nil // Section 6.2 allows a stream to end before its type.
	case kind == streamPush:
		return &violation{codeIDError, "push stream"}
	case kind > streamDecoder:
		from.CancelRead(quic.StreamErrorCode(codeStreamCreation))
		return nil
	case !c.claim(kind):
		return &violation{codeStreamCreation, "second stream of a kind"}
	case kind == streamControl:
		err = c.readControl(in)
	default: // With no dynamic table, these say nothing of use.
		err = in.skip(math.MaxInt64)
	}
	if _, reset := errors.AsType[*quic.StreamError](err); reset || err == io.EOF || err == io.ErrUnexpectedEOF {
		return &violation{codeClosedCritical, "critical stream ended"}
	}
	return err
}

func (c *conn) claim(kind uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.claimed[kind]
	c.claimed[kind] = true
	return !taken
}

func (c *conn) readControl(in *input) error {
	if err := c.readSettings(in); err != nil {
		return err
	}
	for {
		kind, length, err := in.knownFrame()
		switch {
		case err != nil:
			return err
		case kind == frameCancelPush:
			return &violation{codeIDError, "CANCEL_PUSH"}
		case kind != frameGoAway:
			return unexpected(kind)
		case length > 8:
			return &violation{codeFrameError, "bad GOAWAY"}
		}
		payload, err := in.payload(length)
		if err != nil {
			return err
		}
		id, n, err := quicvarint.Parse(payload)
		if err != nil || n != len(payload) {
			return &violation{codeFrameError, "bad GOAWAY"}
		}
		if err := c.onGoAway(quic.StreamID(id)); err != nil {
			return err
		}
	}
}

func (c *conn) readSettings(in *input) error {
	kind, length, err := in.frame()
	switch {
	case err != nil:
		return err
	case kind != frameSettings:
		return &violation{codeMissingSettings, "control stream begins with another frame"}
	case length > maxSettingsSize:
		return &violation{codeExcessiveLoad, "huge SETTINGS"}
	}
	payload, err := in.payload(length)
	if err != nil {
		return err
	}
	c.peerHeadLimit = math.MaxInt64
	for seen := map[uint64]bool{}; len(payload) > 0; {
		id, n, idErr := quicvarint.Parse(payload)
		value, m, err := quicvarint.Parse(payload[n:])
		switch {
		case idErr != nil || err != nil:
			return &violation{codeFrameError, "bad SETTINGS"}
		case seen[id] || id == 0 || id >= 2 && id <= 5:
			return &violation{codeSettingsError, "setting that is repeated, or HTTP/2's"}
		case id == settingHeadLimit:
			c.peerHeadLimit = int64(value)
		}
		seen[id], payload = true, payload[n+m:]
	}
	close(c.settled)
	return nil
}

// onGoAway turns away the streams from first on, which the server promises not
// to process (section 5.2).
func (c *conn) onGoAway(first quic.StreamID) error {
	c.mu.Lock()
	if first%4 != 0 || c.goAway != nil && first > c.goAway.first {
		c.mu.Unlock()
		return &violation{codeIDError, "GOAWAY with a bad stream id"}
	}
	c.goAway = &goAwayError{first}
	changed := c.refusal == nil && c.keeper != nil
	c.retire(exchange.GoAway, errGoAway)
	var refused []*stream
	for s := range c.streams {
		if s.quic.StreamID() >= first && !s.replyBegun {
			refused = append(refused, s)
		}
	}
	c.mu.Unlock()

	// The pool must know before the retries come, and the outcomes must stand
	// even if it closes the conn at once.
	for _, s := range refused {
		s.recordFailure(exchange.Refused, errGoAway)
	}
	if changed {
		c.keeper.Changed()
	}
	for _, s := range refused {
		s.interrupt(exchange.Refused, errGoAway)
	}
	return nil
}
