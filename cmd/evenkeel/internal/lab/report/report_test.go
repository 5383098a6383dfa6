package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"image/png"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const hostileText = "<script>\x1b[2J"

func example(samples ...load.Sample) *Report {
	row := func(c lab.Contender, inTime float64, notes ...string) lab.Row {
		return lab.Row{Contender: c, Trials: []*lab.Trial{{
			Figures: map[string]float64{lab.InTime.Key: inTime}, Work: "Some work.", Notes: notes, Start: time.Unix(100, 0),
			Plan:    load.Plan{URLs: []string{"https://a.test"}, Rate: 2, Deadline: time.Second},
			Outcome: &load.Outcome{Samples: samples, To: time.Second},
			Curve:   []lab.Point{{Offered: 1000, Goodput: 1000 * inTime}},
		}}}
	}
	r := &lab.Result{
		Scenario: lab.Scenario{Name: "gale", Summary: "wind", Columns: []lab.Figure{lab.InTime, lab.Nudges}},
		Rows:     []lab.Row{row(lab.Default, 0.1, "shared", hostileText), row(lab.Evenkeel, 0.9, "shared")},
		Checks:   []lab.Check{lab.AtLeast("share", 0.9, 0.95, lab.Share), lab.AtMost("other", math.NaN(), 1, lab.Count)},
	}
	r.Rows[1].Trials[0].Limits = []string{"the server was the limit"}
	return &Report{Results: []*lab.Result{r, {Scenario: lab.Scenario{Name: "calm"}, Skipped: "no link"}}}
}

var twoSamples = []load.Sample{
	{LatencyMicros: 1500, Bytes: 256, Status: 200, Result: load.InTime},
	{DueMicros: 500_000, LatencyMicros: 2_000_000, Status: 200, Result: load.TimedOut},
}

func written(t *testing.T, write func(io.Writer) error) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	if err := write(&b); err != nil {
		t.Fatal(err)
	}
	return &b
}

func TestText(t *testing.T) {
	got := written(t, func(w io.Writer) error { return Text(w, example().Results[0]) }).String()
	want := `gale: wind
Some work.

                     in time  nudges
  net/http, default    10.0%       -
  Evenkeel             90.0%       -

  good replies when offered  net/http, default  Evenkeel
  1,000/s                                100/s     900/s

  MISSED        share: 90.0% (target: at least 95.0%)
  not checked   other: - (target: at most 1)
  inconclusive  Evenkeel: the server was the limit
  note          shared
  note          net/http, default: <script>\x1b[2J

`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAPercentileThatCountsFailuresSaysSo(t *testing.T) {
	for errors, want := range map[float64]bool{0: false, 1: true} {
		r := example().Results[0]
		r.Scenario.Columns, r.Rows[0].Trials[0].Figures[lab.Errors.Key] = []lab.Figure{lab.P99}, errors
		if text := written(t, func(w io.Writer) error { return Text(w, r) }).String(); strings.Contains(text, "in percentiles") != want {
			t.Errorf("with %v errors:\n%s", errors, text)
		}
	}
}

func TestJSONLeavesOutWhatWasNotMeasured(t *testing.T) {
	var got jsonReport
	if err := json.NewDecoder(written(t, example().JSON)).Decode(&got); err != nil {
		t.Fatal(err)
	}
	s := got.Scenarios[0]
	if s.Contenders[1].Figures["in_time"] != 0.9 || len(s.Contenders[1].Figures) != 1 || *s.Checks[0].AtLeast != 0.95 ||
		s.Checks[1].Value != nil || *s.Checks[1].AtMost != 1 || got.Scenarios[1].Skipped != "no link" {
		t.Errorf("got %+v", got)
	}
}

func TestCSVGivesALateReplyNoStatus(t *testing.T) {
	got, err := csv.NewReader(written(t, example(twoSamples...).CSV)).ReadAll()
	if err != nil || len(got) != 4 {
		t.Fatalf("%d records, %v", len(got), err)
	}
	for i, want := range []string{
		"100000000000,200,1500000,0,256,,,gale/default/1,0,GET,https://a.test,",
		"100500000000,0,2000000000,0,0,timed out,,gale/default/1,1,GET,https://a.test,",
	} {
		if !slices.Equal(got[i], strings.Split(want, ",")) {
			t.Errorf("got %q, want %s", got[i], want)
		}
	}
}

func TestPageStandsAloneAndTextStaysText(t *testing.T) {
	page := written(t, example(twoSamples...).HTML).String()
	for _, want := range []string{"In time: 90.0% for Evenkeel (inconclusive); 10.0% for net/http, default.", `<td data-title="in time">90.0%</td>`, "&lt;script&gt;", "Skipped: no link"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if n := strings.Count(page, `srcset="data:image/png;base64,`); n != len(PlotKinds) {
		t.Errorf("%d plots have a form for a phone", n)
	}
	links := regexp.MustCompile(`(?:src|srcset|href)="(.{1,5})`).FindAllStringSubmatch(page, -1)
	links = slices.DeleteFunc(links, func(m []string) bool { return m[1][0] == '#' })
	if len(links) != 2*len(PlotKinds) || slices.ContainsFunc(links, func(m []string) bool { return m[1] != "data:" }) || strings.Contains(page, "<script") {
		t.Errorf("the page refers to %v, or has a script", links)
	}
}

func TestTunedIsExplainedWhereItRan(t *testing.T) {
	rep := example()
	for _, want := range []bool{false, true} {
		if page := written(t, rep.HTML).String(); strings.Contains(page, "MaxConnsPerHost: 256") != want {
			t.Errorf("with %s, explained is %t", rep.Results[0].Rows[0].Contender.Name, !want)
		}
		rep.Results[0].Rows[0].Contender = lab.Tuned
	}
}

func TestConnectionsReachWhatTheTableSays(t *testing.T) {
	// The run with the median headline made the fewest, and each made most of them late.
	row := lab.Row{Contender: lab.Tuned}
	for _, run := range []struct {
		inTime float64
		made   int64
	}{{0.1, 900}, {0.2, 300}, {0.3, 744}} {
		row.Trials = append(row.Trials, &lab.Trial{
			Figures: map[string]float64{lab.InTime.Key: run.inTime, lab.Dials.Key: float64(run.made)},
			Outcome: &load.Outcome{To: time.Second},
			Logs:    []*server.Log{{Ticks: []server.Tick{{}, {At: time.Second, Accepted: 255}, {At: 2 * time.Second, Accepted: run.made}}}},
		})
	}
	r := &lab.Result{Scenario: lab.Scenario{Columns: []lab.Figure{lab.InTime, lab.Dials}}, Rows: []lab.Row{row}}
	const headroom = 1.1
	if cell, top := table(r)[1][2], connectionsFigure(r).panels[0].Y.Max/headroom; cell != "744" || math.Round(top) != 744 {
		t.Errorf("the table has %s, and the plot reaches %v", cell, top)
	}
}

func TestTheKeyFitsAPhone(t *testing.T) {
	r := example(twoSamples...).Results[0]
	r.Rows = slices.Repeat(r.Rows, 3)
	f := goodputFigure(r)
	places, height := f.placeKey(narrow.width)
	for i, at := range places {
		if end := at.X + f.panels[0].X.Label.TextStyle.Width(f.key[i].name); end > narrow.width || at.Y > height {
			t.Errorf("%s is at %v, in a key of %v by %v", f.key[i].name, at, narrow.width, height)
		}
	}
}

func TestOneRequestGetsOnePlot(t *testing.T) {
	if page := written(t, example(twoSamples[0]).HTML).String(); strings.Count(page, "<img") != 1 {
		t.Errorf("%d plots", strings.Count(page, "<img"))
	}
}

func TestBurstsArePlottedByRequestAndByProgress(t *testing.T) {
	for _, samples := range [][]load.Sample{nil, twoSamples} {
		rep := example(samples...)
		rep.Results[0].Rows[0].Trials[0].Plan.Waves = 1
		for kind, want := range map[string]string{"latency": ">request<", "goodput": "Good replies so far"} {
			if svg := written(t, func(w io.Writer) error { return rep.Plot(w, kind, "svg") }).String(); !strings.Contains(svg, want) || strings.Contains(svg, "NaN,") {
				t.Errorf("%s of %d samples lacks %q, or is not sound", kind, len(samples), want)
			}
		}
	}
}

func TestPlotsSurviveFewSamples(t *testing.T) {
	for _, samples := range [][]load.Sample{nil, {{}}, twoSamples} {
		for _, kind := range PlotKinds {
			svg := written(t, func(w io.Writer) error { return example(samples...).Plot(w, kind, "svg") })
			if text := svg.String(); !strings.Contains(text, "Evenkeel") || strings.Contains(text, "NaN,") || xml.Unmarshal(svg.Bytes(), new(struct{})) != nil {
				t.Errorf("%s of %d samples is not a sound SVG", kind, len(samples))
			}
		}
	}
	if _, err := png.Decode(written(t, func(w io.Writer) error { return example().Plot(w, "goodput", "png") })); err != nil {
		t.Error(err)
	}
}

func TestAScenarioWithoutSamplesHasTablesAlone(t *testing.T) {
	rep := example()
	for _, row := range rep.Results[0].Rows {
		row.Trials[0].Outcome = nil
	}
	if page := written(t, rep.HTML).String(); !strings.Contains(page, "90.0%") || strings.Contains(page, "<img") {
		t.Errorf("the page is %s", page)
	}
	if rows := written(t, rep.CSV); rows.Len() > 0 {
		t.Errorf("the CSV has %s", rows)
	}
	if err := rep.Plot(io.Discard, "latency", "svg"); err != errNone {
		t.Errorf("the plot gave %v", err)
	}
}
