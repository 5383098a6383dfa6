package probe

import (
	"context"
	"net/http"
	"strings"
)

// A Request is what the user typed, made ready for another command to send.
type Request struct {
	URL    string
	Header http.Header
	// Shown is the URL without its credentials.
	Shown string
	// Sanitize makes a server's text fit to print.
	Sanitize func(string) string
}

// Check reads the options as [Run] does, and fails as it does if the server
// cannot be used. A server behind a proxy is taken on trust.
func Check(ctx context.Context, o Options) (*Request, error) {
	t, err := parseTarget(o.URL, o.Headers)
	if err != nil {
		return nil, err
	}
	if !t.behindProxy() {
		o.forCheck = true
		report, err := Run(ctx, o)
		if err != nil {
			return nil, err
		}
		t.url.Scheme, _, _ = strings.Cut(report.URL, ":")
	}
	return &Request{URL: t.url.String(), Header: t.header, Shown: t.shownURL(), Sanitize: t.sanitize}, nil
}
