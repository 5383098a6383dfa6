package report

import (
	"image"
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// floorMillis is where the logarithmic axis ends at the lowest.
const floorMillis = 0.01

// latencyFigure has a panel for each contender, all with the same axes.
func latencyFigure(r *lab.Result) figure {
	f := figure{
		caption: "Every request's latency, by the time at which it was due. A failed request is shown at the time that it took to fail.",
		key:     []keyEntry{{"good reply", draw.LineStyle{Color: blue, Width: 6}}, {"late or failed", draw.LineStyle{Color: red, Width: 6}}},
	}
	// Bursts come at a few moments, each of which would be one column of dots.
	bursts, xLabel := r.Typical(r.Rows[0]).Plan.Waves > 0, "seconds"
	if bursts {
		f.caption, xLabel = strings.Replace(f.caption, "by the time at which it was due", "in the order of sending", 1), "request"
	}
	low, high, end := 1e9, floorMillis, 0.0
	for _, row := range r.Rows {
		o := r.Typical(row).Outcome
		if bursts {
			end = max(end, float64(len(o.Samples)))
		} else {
			end = max(end, o.To.Seconds())
		}
		for _, s := range o.Samples {
			low, high = min(low, height(s)), max(high, height(s))
		}
	}
	// The top is at least the next decade, so that the axis has two ticks.
	low = math.Pow(10, math.Floor(math.Log10(min(low, high))))
	high = max(1.5*high, 10*low)

	deadline := draw.LineStyle{Color: grey, Width: 1, Dashes: dashes}
	for i, row := range r.Rows {
		t := r.Typical(row)
		p := newPanel(row.Contender.Title, xLabel, "latency, ms")
		p.Add(cloud{t.Outcome.Samples, bursts})
		if ms := lab.InMillis(t.Plan.Deadline); ms > low && ms < high {
			addLine(p, plotter.XYs{{X: 0, Y: ms}, {X: end, Y: ms}}, deadline)
			if i == 0 {
				f.key = append(f.key, keyEntry{"deadline", deadline})
			}
		}
		p.X.Max, p.Y.Min, p.Y.Max = end, low, high
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
		f.panels = append(f.panels, p)
	}
	return f
}

func height(s load.Sample) float64 { return max(floorMillis, lab.InMillis(s.Latency())) }

func decades(low, high float64) (ticks []plot.Tick) {
	for power := math.Round(math.Log10(low)); power <= math.Log10(high*1.0001); power++ {
		v := min(max(math.Pow(10, power), low), high)
		ticks = append(ticks, plot.Tick{Value: v, Label: tickLabel(v)})
	}
	return ticks
}

// A cloud is a scatter drawn as one image: a million glyphs would take minutes
// to draw and megabytes to keep.
type cloud struct {
	samples  load.Samples
	byNumber bool // If it is set, the x axis is the request's number and not its time.
}

// Plot implements [plot.Plotter].
func (cl cloud) Plot(c draw.Canvas, p *plot.Plot) {
	size := c.Size()
	img := image.NewNRGBA(image.Rect(0, 0, int(size.X.Dots(dotsPerInch)), int(size.Y.Dots(dotsPerInch))))
	good := cl.samples.Counts()[load.InTime]
	cl.paint(img, p, true, good)
	cl.paint(img, p, false, len(cl.samples)-good)
	c.DrawImage(c.Rectangle, img)
}

// paint adds the good replies, or the others, of which there are count.
func (cl cloud) paint(img *image.NRGBA, p *plot.Plot, good bool, count int) {
	// Few requests get large, solid dots; many get small, faint ones that add up.
	side, ink, hue := 3, 90, red
	switch {
	case count < 1000:
		side, ink = 7, 200
	case count < 10_000:
		side, ink = 4, 160
	}
	if good {
		hue = blue
	}
	across, up := float64(img.Rect.Dx()-side), float64(img.Rect.Dy()-side)
	for n, s := range cl.samples {
		if (s.Result == load.InTime) != good {
			continue
		}
		at := s.Due().Seconds()
		if cl.byNumber {
			at = float64(n)
		}
		x, y := int(p.X.Norm(at)*across), int((1-p.Y.Norm(height(s)))*up)
		for i := range side * side {
			px, py := x+i%side, y+i/side
			under := int(img.NRGBAAt(px, py).A)
			img.SetNRGBA(px, py, color.NRGBA{hue.R, hue.G, hue.B, uint8(under + (255-under)*ink/255)})
		}
	}
}
