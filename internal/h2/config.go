package h2

import (
	"math"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
)

// Values that RFC 9113 fixes, in sections 5.1.1, 6.5.2 and 6.9.
const (
	maxStreamID   = math.MaxInt32
	maxWindow     = math.MaxInt32
	initialWindow = 1<<16 - 1
	initialTable  = 4096
	minFrameSize  = 1 << 14
	maxFrameSize  = 1<<24 - 1
)

// Values that are net/http's, so that nothing changes for its users.
const (
	assumedStreams      = 100  // It holds until the server's SETTINGS come.
	unlimitedStreams    = 1000 // It holds if they name no limit.
	defaultStreamWindow = 4 << 20
	usersPingTimeout    = 15 * time.Second // It is for the PINGs of SendPingTimeout.
)

const (
	// defaultReadFrame is small enough that one download's frame holds up
	// other replies only briefly, and large enough to cost little.
	defaultReadFrame = 64 << 10
	// defaultConnWindow is far enough above growthBudget never to be the limit.
	defaultConnWindow = 4 * growthBudget
	// probeTimeout is as long as the kernel's keep-alive gives a silent peer.
	probeTimeout = 30 * time.Second
	// uploadProbeTimeout is longer, because some proxies read nothing
	// more, PINGs included, while a slow backend holds up a request's body.
	uploadProbeTimeout = time.Minute
)

// config is the user's settings with every default filled in.
type config struct {
	headerTimeout, continueTimeout time.Duration
	pingInterval, byteTimeout      time.Duration
	pingTimeout                    time.Duration // It is zero unless the user has set it.

	headerLimit                int64
	readBuffer                 int
	readFrame                  uint32
	decoderTable, encoderTable uint32

	streamWindow, connWindow int64
	growWindows              bool // The user has fixed neither window.
	capBuffered              bool // If set, connWindow bounds unread bytes, not only those in flight.

	onError func(string)
}

func newConfig(s *exchange.Settings) config {
	h := s.HTTP2
	c := config{
		headerTimeout:   s.ResponseHeaderTimeout,
		continueTimeout: s.ExpectContinueTimeout,
		pingInterval:    min(h.SendPingTimeout, math.MaxInt64/2),
		pingTimeout:     validOr(h.PingTimeout, 1, math.MaxInt64/2, 0),
		byteTimeout:     h.WriteByteTimeout,
		headerLimit:     fields.Limit(s.MaxResponseHeaderBytes),
		readBuffer:      s.ReadBufferSize,
		readFrame:       uint32(validOr(h.MaxReadFrameSize, minFrameSize, maxFrameSize, defaultReadFrame)),
		decoderTable:    uint32(validOr(h.MaxDecoderHeaderTableSize, 1, math.MaxInt32, initialTable)),
		encoderTable:    uint32(validOr(h.MaxEncoderHeaderTableSize, 1, math.MaxInt32, initialTable)),
		streamWindow:    defaultStreamWindow,
		connWindow:      defaultConnWindow,
		growWindows:     true,
		onError:         h.CountError,
	}
	if n := int64(validOr(h.MaxReceiveBufferPerConnection, initialWindow, maxWindow, 0)); n != 0 {
		c.connWindow, c.capBuffered, c.growWindows = n, true, false
		c.streamWindow = min(c.streamWindow, n/2) // An unread body leaves room for others.
	}
	if n := int64(validOr(h.MaxReceiveBufferPerStream, 1, maxWindow, 0)); n != 0 {
		c.streamWindow, c.growWindows = n, false
	}
	return c
}

func validOr[T int | time.Duration](v, least, most, otherwise T) T {
	if v < least || v > most {
		return otherwise
	}
	return v
}

// announced is the content of our opening SETTINGS. Tomcat charges for each, so
// none repeats a default.
func (c *config) announced() []http2.Setting {
	settings := []http2.Setting{
		{ID: http2.SettingEnablePush, Val: 0},
		{ID: http2.SettingInitialWindowSize, Val: uint32(c.streamWindow)},
		{ID: http2.SettingMaxFrameSize, Val: c.readFrame},
		{ID: http2.SettingMaxHeaderListSize, Val: uint32(c.headerLimit)},
	}
	if c.decoderTable != initialTable {
		settings = append(settings, http2.Setting{ID: http2.SettingHeaderTableSize, Val: c.decoderTable})
	}
	return settings
}

// countError calls HTTP2Config.CountError, so hold no lock.
func (c *config) countError(prefix string, code http2.ErrCode) {
	switch {
	case c.onError == nil:
	case code > http2.ErrCodeHTTP11Required: // The server must not be able to invent metric labels.
		c.onError(prefix + "unknown")
	default:
		c.onError(prefix + strings.ToLower(code.String()))
	}
}
