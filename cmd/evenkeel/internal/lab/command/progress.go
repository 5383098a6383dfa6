package command

import (
	"fmt"
	"io"

	"github.com/schollz/progressbar/v3"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// progress shows a bar on a terminal, and elsewhere a line for each step. It
// draws only between steps, so as to take no CPU from a measurement.
type progress struct {
	w        io.Writer
	terminal bool
	bar      *progressbar.ProgressBar // It is nil between scenarios.
}

func newProgress(w io.Writer) *progress {
	return &progress{w: w, terminal: diagnose.IsTerminal(w)}
}

func (p *progress) show(done, total int, doing string) {
	if !p.terminal {
		fmt.Fprintf(p.w, "[%d/%d] %s\n", done+1, total, doing)
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(p.w), progressbar.OptionSetWidth(15),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetRenderBlankState(true))
	}
	_ = p.bar.Set(done) // A bar that cannot be drawn is no reason to stop.
	p.bar.Describe(doing)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
