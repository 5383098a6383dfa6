package report

import (
	"image"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"evenkeel.example/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/internal/lab/load"
)

// floorMillis is where the logarithmic axis ends at the lowest.
const floorMillis = 0.01

// latencyFigure has a panel for each contender, all with the same axes.
func latencyFigure(r *lab.Result) figure {
	f := figure{
		caption: "Every request's latency, by the time at which it was due. A failed request is shown at the time that it took to fail.",
		key:     []keyEntry{{"good reply", draw.LineStyle{Color: blue, Width: 6}}, {"late or failed", draw.LineStyle{Color: red, Width: 6}}},
	}
	low, high, end := 1e9, floorMillis, 0.0
	for _, row := range r.Rows {
		o := r.Typical(row).Outcome
		end = max(end, o.To.Seconds())
		for _, s := range o.Samples {
			low, high = min(low, height(s)), max(high, height(s))
		}
	}
	low, high = math.Pow(10, math.Floor(math.Log10(min(low, high)))), math.Pow(10, math.Floor(math.Log10(high))+1)

	deadline := draw.LineStyle{Color: grey, Width: 1, Dashes: dashes}
	for i, row := range r.Rows {
		t := r.Typical(row)
		p := newPanel(row.Contender.Title, "seconds", "latency, ms")
		p.Add(cloud(t.Outcome.Samples))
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
	for power := math.Round(math.Log10(low)); power <= math.Round(math.Log10(high)); power++ {
		v := min(max(math.Pow(10, power), low), high)
		ticks = append(ticks, plot.Tick{Value: v, Label: tickLabel(v)})
	}
	return ticks
}

// A cloud is a scatter drawn as one image: a million glyphs would take minutes
// to draw and megabytes to keep.
type cloud load.Samples

// Plot implements [plot.Plotter].
func (samples cloud) Plot(c draw.Canvas, p *plot.Plot) {
	size := c.Size()
	img := image.NewNRGBA(image.Rect(0, 0, int(size.X.Dots(dotsPerInch)), int(size.Y.Dots(dotsPerInch))))
	// Few requests get large, solid dots; many get small, faint ones that add up.
	side, ink := 3, 90
	if len(samples) < 1000 {
		side, ink = 7, 200
	}
	across, up := float64(img.Rect.Dx()-side), float64(img.Rect.Dy()-side)
	for _, s := range samples {
		hue := red
		if s.Fate == load.InTime {
			hue = blue
		}
		x, y := int(p.X.Norm(s.Due().Seconds())*across), int((1-p.Y.Norm(height(s)))*up)
		for i := range side * side {
			px, py := x+i%side, y+i/side
			under := int(img.NRGBAAt(px, py).A)
			img.SetNRGBA(px, py, color.NRGBA{hue.R, hue.G, hue.B, uint8(under + (255-under)*ink/255)})
		}
	}
	c.DrawImage(c.Rectangle, img)
}
