// Package debug serves a page that shows what a transport is doing now.
//
// Origins in trouble come first, each with what is wrong. The page has no
// scripts and loads nothing else. It takes a second to answer, because it reads
// the statistics twice in order to show rates.
//
// The page names hosts and addresses and checks nobody's identity: serve it on
// a private port.
//
// Two query parameters are understood: q keeps the origins whose name or
// transport contains that text, and refresh reloads the page every so many
// seconds.
package debug

import (
	_ "embed"
	"html/template"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/webpage"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/tally"
)

// window is the time between the two readings. At one second, a difference is
// also a rate.
const window = time.Second

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"count": count, "duration": duration, "percent": percent,
}).Parse(pageText))

// Handler returns the page for one transport. It may be mounted at any path.
func Handler(s metrics.Source) http.Handler { return handler{tally.Single(s)} }

// GroupHandler returns the page for whatever g holds at each request.
func GroupHandler(g *metrics.Group) http.Handler { return handler{(*tally.Group)(g)} }

type handler struct{ group *tally.Group }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this page can only be read", http.StatusMethodNotAllowed)
		return
	}
	before := h.group.Snapshots()
	select {
	case <-time.After(window):
	case <-r.Context().Done():
		http.Error(w, "the page needs one second to measure rates", http.StatusServiceUnavailable)
		return
	}
	filter, refresh := webpage.Query(r)
	p := newPage(before, h.group.Snapshots(), filter)
	p.Refresh = refresh
	webpage.Serve(w, pageTemplate, p)
}
