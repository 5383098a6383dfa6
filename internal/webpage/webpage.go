// Package webpage serves the debug pages, which have no scripts and load nothing.
package webpage

import (
	"bytes"
	"html/template"
	"net/http"
	"strconv"
	"strings"
)

// Query returns the page's two parameters: the text to filter by, and the seconds
// between reloads, or zero for none.
func Query(r *http.Request) (filter string, refresh int) {
	query := r.URL.Query()
	if seconds, err := strconv.Atoi(query.Get("refresh")); err == nil && seconds > 0 {
		refresh = seconds
	}
	return strings.TrimSpace(query.Get("q")), refresh
}

// Serve answers with the whole page, or with an error if it cannot be filled in.
func Serve[Page any](w http.ResponseWriter, t *template.Template, page Page) {
	var body bytes.Buffer
	if err := t.Execute(&body, page); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // A reader who has left cannot be told of an error.
}
