package probe

import (
	"fmt"
	"math"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// barWidth is the length of the slower request in the waterfall.
const barWidth = 50

// Print implements diagnose.Report.
func (r *Report) Print(page *diagnose.Page) {
	page.Linef("GET %s", r.URL)
	scale := r.Cold.Total
	if r.Reused != nil {
		scale = max(scale, r.Reused.Total)
	}
	r.Cold.print(page, "Cold connection", scale)
	if r.Reused != nil {
		r.Reused.print(page, "Reused connection", scale)
	}
	page.Linef("\n%s", page.Paint(diagnose.Bold, "The server offers"))
	r.printOffers(func(label, text string) { page.Wrap(fmt.Sprintf("  %-15s", label), text) })
	if len(r.Notes) > 0 {
		page.Linef("")
	}
	for _, note := range r.Notes {
		page.Wrap("Note:", note)
	}
	page.Findings(r.Findings)
}

func (t *Timing) print(page *diagnose.Page, title string, scale Millis) {
	page.Linef("\n%s: %v, status %d, %s", page.Paint(diagnose.Bold, title), t.Total, t.Status, size(t.BodyBytes))
	column := func(at Millis) int { return int(math.Round(float64(at / max(scale, 0.001) * barWidth))) }
	var at Millis
	for i, phase := range []struct {
		name string
		took Millis
	}{{"DNS", t.DNS}, {"connect", t.Connect}, {"TLS", t.TLS}, {"sending", t.Sending}, {"waiting", t.Waiting}, {"receiving", t.Receiving}} {
		if setUp := i < 3; setUp && phase.took == 0 {
			continue
		}
		bar := "▏"
		if width := column(at+phase.took) - column(at); width > 0 {
			bar = strings.Repeat("█", width)
		}
		page.Linef("  %-10s %9v  %*s%s", phase.name, phase.took, column(at), "", page.Paint(diagnose.Cyan, bar))
		at += phase.took
	}
}

func (r *Report) printOffers(line func(label, text string)) {
	label := "Addresses"
	for _, a := range r.Addresses {
		switch {
		case a.Error != "":
			line(label, a.Addr+": "+a.Error)
		case a.Used:
			line(label, fmt.Sprintf("%s in %v (used)", a.Addr, a.Connect))
		case a.certificateFault != "":
			line(label, fmt.Sprintf("%s in %v: bad certificate", a.Addr, a.Connect))
		case a.Failure != "":
			line(label, fmt.Sprintf("%s in %v: a GET failed", a.Addr, a.Connect))
		default:
			line(label, fmt.Sprintf("%s in %v: status %d", a.Addr, a.Connect, a.Status))
		}
		label = ""
	}
	for _, p := range r.Protocols {
		line(p.Name, p.describe())
	}
	if r.AltSvc == "" {
		line("Alt-Svc", "none")
	} else {
		line("Alt-Svc", r.AltSvc)
	}
	if h := r.HTTP3; h != nil && h.Works {
		line("HTTP/3", fmt.Sprintf("works at %s: handshake in %v, status %d after %v", h.Peer, h.Handshake, h.Status, h.Waiting))
	} else if h != nil {
		line("HTTP/3", fmt.Sprintf("fails at %s: %s", h.Peer, h.Error))
	}
	if t := r.TLS; t != nil {
		text := t.Version + ", " + t.Cipher
		if !t.Verified {
			text += ", certificate not checked"
		}
		line("TLS", text)
		line("Resumption", yesOrNo(t.Resumed))
	}
	if h := r.HTTP2; h != nil {
		limit := "none"
		if h.MaxStreams != nil {
			limit = fmt.Sprint(*h.MaxStreams)
		}
		line("Stream limit", limit)
		line("Windows", fmt.Sprintf("%s a stream, %s a connection", size(h.StreamWindow), size(h.ConnectionWindow)))
		line("Upload ceiling", ceilings(r))
	}
}

func (p *Protocol) describe() string {
	text := "keep-alive: " + yesOrNo(p.KeepAlive)
	if p.Hint != nil {
		text += fmt.Sprintf("; hint: %v", *p.Hint)
	} else if p.Name == http1Name {
		text += "; no hint"
	}
	if p.Idle != nil && p.Idle.Closed {
		text += fmt.Sprintf("; hung up after %v idle", p.Idle.After)
	} else if p.Idle != nil {
		text += fmt.Sprintf("; still open after %v idle", p.Idle.After)
	}
	return text
}

func yesOrNo(b *bool) string {
	switch {
	case b == nil:
		return "not tested"
	case *b:
		return "yes"
	}
	return "no"
}

func ceilings(r *Report) string {
	return fmt.Sprintf("%s at this RTT (%v), or %s at 50 ms", rate(r.HTTP2.Ceiling), r.RTT, rate(r.HTTP2.CeilingAt50))
}

func rate(mbit float64) string {
	if mbit >= 1000 {
		return fmt.Sprintf("%.1f Gbit/s", mbit/1000)
	}
	return fmt.Sprintf("%.1f Mbit/s", mbit)
}

// size rounds only what is whole, so that a window just short of 1 MiB shows.
func size(n int64) string {
	switch {
	case n > 0 && n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n > 0 && n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	case n >= 16<<20:
		return fmt.Sprintf("%.0f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d bytes", n)
}

func (m Millis) String() string {
	switch {
	case m >= 1000:
		return fmt.Sprintf("%.1f s", float64(m)/1000)
	case m >= 10:
		return fmt.Sprintf("%.1f ms", float64(m))
	}
	return fmt.Sprintf("%.2f ms", float64(m))
}
