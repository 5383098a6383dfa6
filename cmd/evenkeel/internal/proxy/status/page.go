package status

import (
	"cmp"
	_ "embed"
	"html/template"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel/internal/webpage"
)

// The page stays small enough to open on a phone, however large the config is.
const (
	maxRows      = 25  // This is for each of its four sections.
	maxAddresses = 500 // The rows that are shown share these.
	maxAlerts    = 10
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"latency": latency, "percent": percent, "plural": plural, "namedAddresses": func() int { return namedAddresses },
}).Parse(pageText))

// page is what the template shows.
type page struct {
	Time    time.Time
	Filter  string
	Refresh int // It is in seconds, and zero turns reloading off.

	Headline string
	Troubled bool
	Total    Traffic
	Alerts   []string
	Sections []section
}

type section struct {
	Title    string
	Troubled bool
	Rows     []row
	Hidden   int
}

type row struct {
	*Part
	Causes          []string
	HiddenAddresses int
}

// A portion is one class in a status mix.
type portion struct {
	Label, Style string
	Count        int
}

var portions = [classes]portion{
	OK: {"2xx", "ok", 0}, Redirected: {"3xx", "moved", 0}, Refused: {"4xx", "refused", 0}, GivenUp: {"given up", "gone", 0}, Failed: {"5xx", "failed", 0},
}

// Mix has the classes that have any request.
func (t Traffic) Mix() (mix []portion) {
	for class, p := range portions {
		p.Count = t.Classes[class]
		if p.Count > 0 {
			mix = append(mix, p)
		}
	}
	return mix
}

// ErrorRate is the share of requests that failed.
func (t Traffic) ErrorRate() float64 { return t.Share(Failed) }

// Handler serves the page. show writes an address as the config has it.
func Handler(view func() View, show func(netip.AddrPort) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		filter, refresh := webpage.Query(r)
		p := newPage(view(), filter, show)
		p.Refresh = refresh
		webpage.Serve(w, pageTemplate, p)
	})
}

// newPage keeps the rows that contain filter. The headline is always about them all.
func newPage(v View, filter string, show func(netip.AddrPort) string) page {
	p := page{Time: v.Now.UTC(), Filter: filter, Alerts: v.Alerts[:min(len(v.Alerts), maxAlerts)]}
	troubled := map[string]bool{}
	split := func(parts []Part) (bad, well []row) {
		for i := range parts {
			r := row{Part: &parts[i], Causes: parts[i].causes(v.Now, troubled, show)}
			if r.Causes != nil {
				bad = append(bad, r)
			} else {
				well = append(well, r)
			}
		}
		return bad, well
	}
	badUpstreams, upstreams := split(v.Upstreams)
	for _, r := range badUpstreams {
		troubled[r.Name] = true
	}
	badRoutes, routes := split(v.Routes)
	for _, r := range v.Routes {
		p.Total.Requests += r.Traffic.Requests
		p.Total.Classes[Failed] += r.Traffic.Classes[Failed]
	}
	p.Headline, p.Troubled = headline(len(badUpstreams), len(badRoutes), len(v.Alerts))
	for _, s := range []section{
		{Title: "Upstreams in trouble", Troubled: true, Rows: badUpstreams}, {Title: "Routes in trouble", Troubled: true, Rows: badRoutes},
		{Title: "Routes", Rows: routes}, {Title: "Upstreams", Rows: upstreams},
	} {
		s.trim(strings.ToLower(filter))
		if len(s.Rows) > 0 {
			p.Sections = append(p.Sections, s)
		}
	}
	return p
}

func headline(upstreams, routes, alerts int) (text string, troubled bool) {
	var places []string
	if upstreams > 0 {
		places = append(places, plural(upstreams, "upstream"))
	}
	if routes > 0 {
		places = append(places, plural(routes, "route"))
	}
	switch {
	case places != nil:
		return "Trouble at " + strings.Join(places, " and "), true
	case alerts > 0:
		return "The proxy needs attention", true
	}
	return "No trouble", false
}

// trim keeps the rows that match a filter in lower case, and of those the worst and the busiest.
func (s *section) trim(filter string) {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), filter) }
	s.Rows = slices.DeleteFunc(s.Rows, func(r row) bool {
		return !has(r.Name) && !has(r.Detail) && !slices.ContainsFunc(r.Upstreams, has) &&
			!slices.ContainsFunc(r.Addresses, func(a Address) bool { return has(a.Name) })
	})
	slices.SortFunc(s.Rows, func(a, b row) int {
		return cmp.Or(b.Traffic.Classes[Failed]-a.Traffic.Classes[Failed], b.Traffic.Requests-a.Traffic.Requests,
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Detail, b.Detail))
	})
	s.Hidden = max(len(s.Rows)-maxRows, 0)
	s.Rows = s.Rows[:len(s.Rows)-s.Hidden]
	for i := range s.Rows {
		r := &s.Rows[i]
		slices.SortStableFunc(r.Addresses, func(a, b Address) int { return min(len(b.Why), 1) - min(len(a.Why), 1) })
		r.HiddenAddresses = max(len(r.Addresses)-maxAddresses/len(s.Rows), 0)
		r.Addresses = r.Addresses[:len(r.Addresses)-r.HiddenAddresses]
	}
}
