package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// HeaderEdit sets a header, or adds flags to each Set-Cookie, or else removes a
// header. The name is canonical.
type HeaderEdit struct {
	Name        string
	Value       Template
	CookieFlags []string
}

// Derived reports whether the value tells something of the request, by a placeholder.
func (e HeaderEdit) Derived() bool { return len(e.Value) > 1 }

// Edits are the changes to the headers of a request and of its reply.
type Edits struct{ Request, Response []HeaderEdit }

// edits returns a decoder into target, over the defaults that this holds.
func edits(target *[]HeaderEdit) func(node) {
	return func(n node) { *target = decodeEdits(n, *target) }
}

// decodeEdits returns the edits at n, and the defaults for the headers that those leave alone.
func decodeEdits(n node, defaults []HeaderEdit) []HeaderEdit {
	var edits []HeaderEdit
	edited, ofReply := map[string]bool{}, n.key == "response_headers"
	n.fields(
		optional("set", func(n node) {
			headerEntries(n, parseEditedName, func(name string, n node) {
				edit := HeaderEdit{Name: name}
				text(&edit.Value, parseHeaderTemplate)(n)
				edits, edited[name] = append(edits, edit), true
			})
		}),
		optional("remove", func(n node) {
			var names []string
			list(&names, parseEditedName)(n)
			for _, name := range names {
				if edited[name] && name != "" {
					n.failf("%s is set or removed already; name it once", name)
				}
				edits, edited[name] = append(edits, HeaderEdit{Name: name}), true
			}
		}),
		optional("cookie_flags", func(n node) {
			edit := HeaderEdit{Name: "Set-Cookie"}
			list(&edit.CookieFlags, parseCookieFlag)(n)
			if !ofReply {
				n.failf("only a reply sets cookies; move this to response_headers")
			} else if edited[edit.Name] {
				n.failf("Set-Cookie is set or removed already; keep one of the two")
			}
			edits, edited[edit.Name] = append(edits, edit), true
		}),
	)
	for _, edit := range defaults {
		if !edited[edit.Name] {
			edits = append(edits, edit)
		}
	}
	if len(edits) > maxEdits {
		n.failf("there are over %d headers to set or remove, the listener's included; use fewer", maxEdits)
		return nil
	}
	slices.SortFunc(edits, func(a, b HeaderEdit) int { return cmp.Compare(a.Name, b.Name) })
	return edits
}

func parseCookieFlag(s string) (string, error) {
	flags := []string{"Secure", "HttpOnly", "SameSite=Strict", "SameSite=Lax", "SameSite=None"}
	if i := slices.IndexFunc(flags, func(flag string) bool { return strings.EqualFold(flag, s) }); i >= 0 {
		return flags[i], nil
	}
	return oneOf("flag", flags)(s)
}

// maxEdits bounds the work for each request, and the copies of a listener's defaults.
const maxEdits = 100

// headerEntries calls each for the entries of a mapping whose keys name headers.
func headerEntries(n node, parse func(string) (string, error), each func(name string, value node)) {
	lines := map[string]int{}
	isMapping := n.entries(func(key string, n node) {
		name, err := parse(key)
		if err != nil {
			n.failf("%w", err)
			return
		}
		if line, ok := lines[name]; ok {
			n.failf("already given on line %d; remove one", line)
		}
		lines[name] = n.line
		each(name, n)
	})
	if isMapping && len(n.Content) == 0 {
		n.failf("no header is named; add one or remove the key")
	}
}

func parseHeaderName(s string) (string, error) {
	if !httpguts.ValidHeaderFieldName(s) || strings.ContainsAny(s, "*$") {
		return "", fmt.Errorf("%q is not a header's name; give each in full, such as X-Request-Id", truncate(s))
	}
	return http.CanonicalHeaderKey(s), nil
}

func parseEditedName(s string) (string, error) {
	name, err := parseHeaderName(s)
	switch {
	case name == "Host":
		return "", errors.New("the Host is that of the upstream's url; change that, or write preserve_host: true on the route to send the caller's")
	case slices.Contains(reserved, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))):
		return "", fmt.Errorf("%s belongs to the connection, and the proxy looks after it, for WebSocket too; remove it", name)
	}
	return name, err
}

// parseHeaderValue never quotes the value, which may be a secret.
func parseHeaderValue(s string) (string, error) {
	s = strings.TrimSpace(s)
	switch {
	case s == "":
		return "", errors.New("there is no value; add one, or list the header under remove to drop it")
	case !httpguts.ValidHeaderFieldValue(s):
		return "", errors.New("the value has a line break or a control character; write it on one line")
	case strings.HasPrefix(s, "“") || strings.HasPrefix(s, "‘"):
		return "", errors.New(`the value is in curly quotes; use straight ones (") or none`)
	}
	return s, nil
}

func parseHeaderTemplate(s string) (Template, error) {
	s, err := parseHeaderValue(s)
	t := NewTemplate(s)
	return t, cmp.Or(err, refuseNginxVariable(s), t.check(requestNames))
}
