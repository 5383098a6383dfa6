package proxy

import (
	"log/slog"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

var (
	// failureLines keeps an outage from flooding the log. It is for each route and reason.
	failureLines = telemetry.Pace{Lines: 1, Every: 5 * time.Second}
	// callerLines is for the errors that callers can cause at will.
	callerLines = telemetry.Pace{Lines: 10, Every: 10 * time.Second}
	statsdLines = telemetry.Pace{Lines: 1, Every: time.Minute}
)

// warn gives the operator the error that the caller is not shown.
func (x *exchange) warn(f *failure, err error) {
	x.warned = err
	s := x.listener.server
	line := telemetry.Line{Like: "request failed", Route: x.route.Name, Upstream: x.route.Upstream, Reason: f.reason}
	if s.throttle.Allow(line, failureLines) {
		s.log.Warn(line.Like, "route", line.Route, "upstream", line.Upstream, x.addressAttr(), "reason", f.reason, "error", err)
	}
}

// addressAttr names the address of the last attempt. It is left out of a line if there is none.
func (x *exchange) addressAttr() slog.Attr {
	if !x.up.addr.IsValid() {
		return slog.Attr{}
	}
	return slog.String("address", upstream.ShowAddrPort(x.up.addr))
}

// callersLog is a log.Logger's output, for lines that come at callerLines' pace at most.
type callersLog struct{ server *Server }

func (c callersLog) Write(line []byte) (int, error) {
	if c.server.throttle.Allow(telemetry.Line{Like: "errors with callers or the collector"}, callerLines) {
		c.server.log.Warn(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
