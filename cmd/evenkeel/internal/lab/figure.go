package lab

import (
	"math"
	"strconv"
	"strings"
)

// A Figure is something measured.
type Figure struct {
	// Key names it in JSON, and Title in tables.
	Key, Title string
	Unit       Unit
	// Worst takes the largest of several runs, not their median, so that a
	// fault in one run is not hidden.
	Worst bool
}

// [Stage.Drive] measures these figures. They cover the counted time, unless
// they say otherwise.
var (
	InTime  = Figure{Key: "in_time", Title: "in time", Unit: Share}
	Offered = Figure{Key: "offered_per_s", Title: "offered", Unit: PerSecond}
	Goodput = Figure{Key: "goodput_per_s", Title: "good replies", Unit: PerSecond}
	Errors  = Figure{Key: "errors", Title: "errors", Unit: Count, Worst: true}
	Refused = Figure{Key: "refused", Title: "refused", Unit: Count, Worst: true}
	Unsent  = Figure{Key: "unsent", Title: "expired unsent", Unit: Share}
	P50     = Figure{Key: "p50_ms", Title: "p50", Unit: Millis}
	P99     = Figure{Key: "p99_ms", Title: "p99", Unit: Millis}

	// CPU and Allocations are the caller's, for each good reply.
	CPU           = Figure{Key: "cpu_us", Title: "CPU a request", Unit: Micros}
	Allocations   = Figure{Key: "allocations", Title: "allocations", Unit: Number}
	CallerBusy    = Figure{Key: "caller_busy", Title: "caller's CPU", Unit: Share}
	ServerBusy    = Figure{Key: "server_busy", Title: "server's CPU", Unit: Share}
	GeneratorBusy = Figure{Key: "generator_busy", Title: "generator's CPU", Unit: Share}

	// These are counted by the first server started, warm-up included.
	Dials             = Figure{Key: "dials", Title: "connections made", Unit: Count}
	FullHandshakes    = Figure{Key: "full_handshakes", Title: "full handshakes", Unit: Count}
	ResumedHandshakes = Figure{Key: "resumed_handshakes", Title: "resumed handshakes", Unit: Count}
	PeakConns         = Figure{Key: "peak_conns", Title: "most connections", Unit: Count}
	// Nudges comes from Evenkeel's Stats, warm-up included.
	Nudges = Figure{Key: "nudges", Title: "nudges", Unit: Count}
)

// A Unit says how to show a figure.
type Unit uint8

// A Share is from 0 to 1, and is shown as a percentage.
const (
	Number Unit = iota
	Count
	Share
	Ratio
	PerSecond
	Millis
	Micros
	Mbits
	Kilobytes
)

// Format shows a value, or a dash for NaN.
func (u Unit) Format(v float64) string {
	if math.IsNaN(v) {
		return "-"
	}
	switch u {
	case Count:
		return grouped(v)
	case Share:
		return strconv.FormatFloat(100*v, 'f', 1, 64) + "%"
	case Ratio:
		return strconv.FormatFloat(v, 'f', 2, 64) + "x"
	case PerSecond:
		return grouped(v) + "/s"
	}
	text := strconv.FormatFloat(v, 'f', 1, 64)
	if v >= 100 {
		text = grouped(v)
	}
	return text + map[Unit]string{Millis: " ms", Micros: " µs", Mbits: " Mbit/s", Kilobytes: " KB"}[u]
}

// grouped rounds to a whole number and puts commas in it.
func grouped(v float64) string {
	text := strconv.FormatFloat(v, 'f', 0, 64)
	sign := len(text) - len(strings.TrimLeft(text, "+-"))
	for i := len(text) - 3; i > sign; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
