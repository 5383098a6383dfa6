package probe

import (
	"time"

	"golang.org/x/net/http2"
)

// read returns the next frame, having done what it asks of the connection.
func (s *http2Session) read() (http2.Frame, error) {
	// A server that has closed may have left its reply for us to read, so a
	// failure here is left for the read to report.
	_ = s.out.Flush()
	if _, err := s.in.Peek(1); err != nil {
		return nil, err
	}
	frame, err := s.framer.ReadFrame()
	if err != nil {
		s.broken = true
		return nil, hideServerBytes(err)
	}
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		if !f.IsAck() {
			s.takeSettings(f)
			_ = s.framer.WriteSettingsAck() // The next read reports a failure.
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			s.limits.ConnectionWindow += int64(f.Increment)
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = s.framer.WritePing(true, f.Data) // The next read reports a failure.
		}
	case *http2.GoAwayFrame:
		s.gotGoAway = true
	}
	return frame, nil
}

func (s *http2Session) takeSettings(f *http2.SettingsFrame) {
	for i := range f.NumSettings() {
		switch setting := f.Setting(i); setting.ID {
		case http2.SettingInitialWindowSize:
			s.limits.StreamWindow = int64(setting.Val)
		case http2.SettingMaxConcurrentStreams:
			s.limits.MaxStreams = new(setting.Val)
		}
	}
}

// readFinalLimits makes sure that limits has the server's final values, and returns the
// time that a PING took, or zero.
func (s *http2Session) readFinalLimits() time.Duration {
	rtt := s.ping()
	// HAProxy opens the connection's window only once some of it is used.
	if rtt > 0 && s.limits.ConnectionWindow == defaultWindow && s.limits.StreamWindow > defaultWindow+1 {
		if _, err := s.request(true); err == nil {
			s.ping()
		}
		s.limits.ConnectionWindow = max(s.limits.ConnectionWindow, defaultWindow)
	}
	return rtt
}

func (s *http2Session) ping() time.Duration {
	start := time.Now()
	if s.broken || s.gotGoAway || s.conn.SetDeadline(start.Add(s.timeout)) != nil || s.framer.WritePing(false, [8]byte{}) != nil {
		return 0
	}
	for {
		frame, err := s.read()
		if err != nil {
			return 0
		}
		if f, ok := frame.(*http2.PingFrame); ok && f.IsAck() {
			return time.Since(start)
		}
	}
}

func (s *http2Session) awaitClose(deadline time.Time) error {
	err := s.conn.SetDeadline(deadline)
	for err == nil && !s.gotGoAway {
		_, err = s.read()
	}
	return err
}
