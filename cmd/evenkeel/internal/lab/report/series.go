package report

import (
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// goodputFigure shows good replies beside the offered load: over time, and
// against it if the rate was swept.
func goodputFigure(r *lab.Result) figure {
	if r.Typical(r.Rows[0]).Plan.Waves > 0 {
		return progressFigure(r)
	}
	offered := draw.LineStyle{Color: grey, Width: 1, Dashes: dashes}
	overTime := newPanel("Goodput over time", "seconds", "good replies a second")
	swept := newPanel("Goodput against offered load", "requests offered a second", "good replies a second")
	f := figure{caption: "Good replies a second, beside the load that was offered.", key: contenderKey(r)}
	for i, row := range r.Rows {
		t := row.MedianRun(lab.Goodput)
		if len(t.Turns) > 0 {
			f.caption = "Good replies a second, in each of a contender's counted turns."
			addLine(overTime, rateByTurn(t), lineOf(r, i))
		} else {
			addLine(overTime, rateOverTime(t, func(n load.Counts) int { return n[load.InTime] }), lineOf(r, i))
		}
		var curve plotter.XYs
		for _, step := range r.Typical(row).Curve {
			curve = append(curve, plotter.XY{X: step.Offered, Y: step.Goodput})
		}
		addLine(swept, curve, lineOf(r, i))
	}
	first := r.Typical(r.Rows[0])
	if first.Plan.Rate > 0 { // Otherwise the contender sets the pace.
		addLine(overTime, rateOverTime(first, load.Counts.Total), offered)
		f.key = append(f.key, keyEntry{"offered", offered})
	}
	overTime.Y.Max *= 1.1
	f.panels = append(f.panels, overTime)
	if len(first.Curve) > 0 {
		swept.Y.Max *= 1.1
		top := min(swept.X.Max, swept.Y.Max)
		addLine(swept, plotter.XYs{{}, {X: top, Y: top}}, offered)
		f.panels = append(f.panels, swept)
	}
	return f
}

// progressFigure stands for goodput where requests come in bursts, and so have
// no rate.
func progressFigure(r *lab.Result) figure {
	const mostPoints = 500
	p := newPanel("Good replies so far", "seconds", "good replies")
	for i, row := range r.Rows {
		var ends []time.Duration
		for _, s := range r.Typical(row).Outcome.Samples {
			if s.Result == load.InTime {
				ends = append(ends, s.Due()+s.Latency())
			}
		}
		slices.Sort(ends)
		line, done := plotter.XYs{{}}, 0.0
		for part := range slices.Chunk(ends, len(ends)/mostPoints+1) {
			next := done + float64(len(part))
			line = append(line, plotter.XY{X: part[0].Seconds(), Y: done}, plotter.XY{X: part[len(part)-1].Seconds(), Y: next})
			done = next
		}
		addLine(p, line, lineOf(r, i))
	}
	p.Y.Max, p.Y.Tick.Marker = p.Y.Max*1.1, wholeTicks
	return figure{caption: "Good replies, by the time at which they came.", panels: []*plot.Plot{p}, key: contenderKey(r)}
}

// rateOverTime counts requests by the time at which they were due, in at most
// 50 bins, each long enough to hold about 20.
func rateOverTime(t *lab.Trial, count func(load.Counts) int) (points plotter.XYs) {
	o := t.Outcome
	bins := time.Duration(min(50, max(1, len(o.Samples)/20)))
	width := max(o.To/bins, time.Microsecond)
	var from time.Duration
	for range bins {
		rate := float64(count(o.Samples.Between(from, from+width).Counts())) / width.Seconds()
		points = append(points, plotter.XY{X: from.Seconds(), Y: rate}, plotter.XY{X: (from + width).Seconds(), Y: rate})
		from += width
	}
	return points
}

func rateByTurn(t *lab.Trial) (points plotter.XYs) {
	for _, turn := range t.Turns {
		points = append(points, plotter.XY{X: turn.To.Seconds(), Y: float64(turn.Good) / (turn.To - turn.From).Seconds()})
	}
	return points
}

// connectionsFigure shows connections made and, where the lab runs the server,
// connections open.
func connectionsFigure(r *lab.Result) figure {
	made := newPanel("Connections made so far", "seconds", "connections")
	open := newPanel("Connections open at once", "seconds", "connections")
	f := figure{caption: "Connections over time.", key: contenderKey(r)}
	for i, row := range r.Rows {
		t := row.MedianRun(lab.Dials)
		total, now := plotter.XYs{{}}, plotter.XYs{}
		for n, at := range t.Outcome.Dials {
			total = append(total, plotter.XY{X: at.Seconds(), Y: float64(n)}, plotter.XY{X: at.Seconds(), Y: float64(n + 1)})
		}
		if len(t.Logs) > 0 {
			// The table counts to the log's end, after the last request was due, so the plots do too.
			for _, tick := range t.Logs[0].Ticks {
				total = append(total, plotter.XY{X: max(0, tick.At.Seconds()), Y: float64(tick.Accepted)})
			}
			for _, tick := range row.MedianRun(lab.PeakConns).Logs[0].Ticks {
				now = append(now, plotter.XY{X: max(0, tick.At.Seconds()), Y: float64(tick.Open)})
			}
		}
		last := total[len(total)-1]
		addLine(made, append(total, plotter.XY{X: max(last.X, t.Outcome.To.Seconds()), Y: last.Y}), lineOf(r, i))
		addLine(open, now, lineOf(r, i))
	}
	made.Y.Tick.Marker, open.Y.Tick.Marker = wholeTicks, wholeTicks
	made.Y.Max, open.Y.Max = made.Y.Max*1.1, open.Y.Max*1.1
	f.panels = append(f.panels, made)
	if servers := len(r.Rows[0].Trials[0].Logs); servers > 0 {
		f.caption = "Connections over time, as the server counted them, from the warm-up to the last reply."
		if servers > 1 {
			f.caption = "Connections over time, as the first of the servers counted them, from the warm-up to the last reply."
		}
		f.panels = append(f.panels, open)
	}
	return f
}

// barFigure compares the headline figure.
func barFigure(r *lab.Result) figure {
	headline := r.Scenario.Columns[0]
	p := newPanel(capitalised(headline.Title), "", "")
	var labels []string
	for i, row := range slices.Backward(r.Rows) {
		value := row.Get(headline)
		// It fails if the figure was not measured.
		if bar, err := plotter.NewBarChart(plotter.Values{value}, 20); err == nil {
			// The bars lie down, so that their names fit on a phone.
			bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(len(labels)), lineOf(r, i).Color, 0
			p.Add(bar)
		}
		labels = append(labels, row.Contender.Title+"\n"+headline.Unit.Format(value))
	}
	p.NominalY(labels...)
	p.Y.Min, p.Y.Max = -0.5, float64(len(labels))-0.5
	return figure{caption: "Each contender's " + headline.Title + ".", panels: []*plot.Plot{p}}
}

func contenderKey(r *lab.Result) (key []keyEntry) {
	for i, row := range r.Rows {
		key = append(key, keyEntry{row.Contender.Title, lineOf(r, i)})
	}
	return key
}
