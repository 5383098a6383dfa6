package report

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"io"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

// PlotKinds names the plots that each scenario has.
var PlotKinds = []string{"latency", "goodput", "connections"}

const (
	keyLineHeight = 16
	// dotsPerInch is twice a screen's, to stay sharp on a dense one.
	dotsPerInch = 192
)

// A layout is the room that a figure has.
type layout struct {
	width, rowHeight vg.Length
	columns          int
}

var (
	wide = layout{width: 720, rowHeight: 230, columns: 3}
	// narrow keeps its text at full size on a phone that is 390 px wide.
	narrow = layout{width: 270, rowHeight: 180, columns: 1}
)

// People with any common colour blindness can tell these colours apart.
var (
	blue    = color.NRGBA{0x00, 0x72, 0xb2, 0xff}
	red     = color.NRGBA{0xd5, 0x5e, 0x00, 0xff}
	grey    = color.NRGBA{0x66, 0x66, 0x66, 0xff}
	others  = []color.NRGBA{{0xe6, 0x9f, 0x00, 0xff}, {0xcc, 0x79, 0xa7, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0, 0, 0, 0xff}}
	dashes  = []vg.Length{4, 3}
	errNone = errors.New("no scenario ran that times its requests, so there is nothing to plot")
)

// A figure is panels that are drawn together.
type figure struct {
	caption string
	panels  []*plot.Plot
	// key is drawn below the panels.
	key []keyEntry
}

type keyEntry struct {
	name  string
	style draw.LineStyle
}

func newFigure(r *lab.Result, kind string) figure {
	switch kind {
	case "goodput":
		return goodputFigure(r)
	case "connections":
		return connectionsFigure(r)
	}
	return latencyFigure(r)
}

// Plot writes one of [PlotKinds] for the first result, as "svg" or "png".
func (rep *Report) Plot(w io.Writer, kind, format string) error {
	for _, r := range rep.Results {
		if r.Skipped == "" && r.Rows[0].Trials[0].Outcome != nil {
			return newFigure(r, kind).write(w, format, wide)
		}
	}
	return errNone
}

func (f figure) write(w io.Writer, format string, l layout) error {
	places, keyHeight := f.placeKey(l.width)
	rows := (len(f.panels) + l.columns - 1) / l.columns
	tiles := draw.Tiles{Rows: rows, Cols: (len(f.panels) + rows - 1) / rows, PadX: 16, PadY: 12, PadTop: 4, PadLeft: 4, PadRight: 10, PadBottom: keyHeight}
	height := vg.Length(rows)*l.rowHeight + keyHeight
	paint := func(canvas vg.CanvasSizer) {
		c := draw.New(canvas)
		c.SetColor(color.White) // The plot must be legible on a page with a dark background.
		c.Fill(c.Path())
		for i, p := range f.panels {
			p.Draw(tiles.At(c, i%tiles.Cols, i/tiles.Cols))
		}
		f.drawKey(c, places, keyHeight)
	}
	if format == "png" {
		canvas := vgimg.NewWith(vgimg.UseWH(l.width, height), vgimg.UseDPI(dotsPerInch))
		paint(canvas)
		_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(w)
		return err
	}
	canvas := vgsvg.New(l.width, height)
	paint(canvas)
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	// Text was measured in a font that a reader may lack. These have its metrics.
	_, err := w.Write(bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif")))
	return err
}

// placeKey sets the key's entries in lines that fit the width. It returns how far
// right of and below the key's top left corner each begins, and the key's height.
func (f figure) placeKey(width vg.Length) (places []vg.Point, height vg.Length) {
	const margin, sample, gap = 10, 20, 14
	at := vg.Point{X: margin, Y: keyLineHeight - 3}
	for _, entry := range f.key {
		length := sample + f.panels[0].X.Label.TextStyle.Width(entry.name)
		if at.X > margin && at.X+length > width {
			at = vg.Point{X: margin, Y: at.Y + keyLineHeight}
		}
		places = append(places, at)
		at.X += length + gap
	}
	return places, at.Y + 9
}

func (f figure) drawKey(c draw.Canvas, places []vg.Point, height vg.Length) {
	text := f.panels[0].X.Label.TextStyle
	text.XAlign, text.YAlign = draw.XLeft, draw.YCenter
	for i, entry := range f.key {
		x, y := c.Min.X+places[i].X, c.Min.Y+height-places[i].Y
		c.StrokeLine2(entry.style, x, y, x+16, y)
		c.FillText(text, vg.Point{X: x + 20, Y: y}, entry.name)
	}
}

func newPanel(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	sans := func(size vg.Length) font.Font { return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size} }
	p.Title.TextStyle.Font, p.Title.Padding = sans(12), 6
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Tick.Marker = sans(10), sans(9), plainTicks{least: 0.1}
		axis.Min, axis.Max = 0, 1
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{0xe4}
	p.Add(grid)
	return p
}

// plainTicks are at round numbers, written as the tables write them.
type plainTicks struct{ least float64 }

// wholeTicks are for counts.
var wholeTicks = plainTicks{least: 1}

func (t plainTicks) Ticks(low, high float64) (ticks []plot.Tick) {
	step := t.least
	for i := 0; (high-low)/step > 6; i++ {
		step *= [...]float64{2, 2.5, 2}[i%3]
	}
	for i := 0.0; i*step <= high*1.0001; i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: tickLabel(i * step)})
	}
	return ticks
}

func tickLabel(v float64) string {
	if v >= 100 {
		return lab.Count.Format(v)
	}
	return fmt.Sprintf("%.3g", v)
}

func addLine(p *plot.Plot, points plotter.XYs, style draw.LineStyle) {
	if len(points) > 0 {
		p.Add(&plotter.Line{XYs: points, LineStyle: style})
	}
}

// lineOf gives Evenkeel the same colour in every plot.
func lineOf(r *lab.Result, row int) draw.LineStyle {
	if r.Rows[row].Contender.Name == lab.Evenkeel.Name {
		return draw.LineStyle{Color: blue, Width: 2}
	}
	// Earlier lines are wider, so that they show where later ones cover them.
	return draw.LineStyle{Color: others[row%len(others)], Width: max(1.25, 3-1.25*vg.Length(row))}
}
