package sockets

import (
	"fmt"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// maxRows leaves room on a screen for the findings.
const maxRows = 15

// Print implements diagnose.Report.
func (r *Report) Print(page *diagnose.Page) {
	shown := r.Peers[:min(len(r.Peers), maxRows)]
	width := 0
	for _, p := range shown {
		width = max(width, len(p.Addr.String()))
	}
	const row = "%-*s  %-9s  %11v  %9v  %10v  %5v"
	if len(shown) == 0 {
		page.Linef("No TCP connections.")
	} else {
		page.Linef("%s", page.Paint(diagnose.Bold, fmt.Sprintf(row, width, "PEER", "DIRECTION", "ESTABLISHED", "TIME_WAIT", "CLOSE_WAIT", "OTHER")))
	}
	for i, p := range shown {
		if !p.ours && (i == 0 || shown[i-1].ours) {
			page.Linef("Closed, by this process or another:")
		}
		e, t, c := p.States[established], p.States[timeWait], p.States[closeWait]
		page.Linef(row, width, p.Addr, p.Direction, e, t, c, p.Total-e-t-c)
	}
	if more := len(r.Peers) - len(shown); more > 0 {
		page.Linef("and %d more; --json lists them all", more)
	}
	page.Findings(r.Findings)
}
