package probe

import (
	"bytes"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestURLsAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"example.com":                     "https://example.com example.com:443",
		" \tHTTP://EXAMPLE.COM/Path \r\n": "http://example.com/Path example.com:80",
		"localhost:8080/a b#top":          "https://localhost:8080/a%20b localhost:8080",
		"example.com:80":                  "http://example.com:80 example.com:80",
		"example.com/go?to=http://x":      "https://example.com/go?... example.com:443",
		"me:hunter2@example.com":          "https://example.com example.com:443",
		"::1":                             "https://[::1] [::1]:443",
		"//my_service:81":                 "https://my_service:81 my_service:81",
		"Bücher.example":                  "https://xn--bcher-kva.example xn--bcher-kva.example:443",
	} {
		if got, err := parseTarget(typed, nil); err != nil {
			t.Errorf("%q: %v", typed, err)
		} else if s := got.shownURL() + " " + got.peer(); s != want {
			t.Errorf("%q is %s, want %s", typed, s, want)
		}
	}
}

func TestBadInputIsNamedButNotQuoted(t *testing.T) {
	for _, c := range []struct{ url, header, want string }{
		{"", "A: b", "not a URL"},
		{"https://me:hunter2@", "A: b", "not a URL"},
		{"https://me:hunter2/x@example.com", "A: b", "not a URL"},
		{"https://me:hunter2@exa mple.com", "A: b", "not a URL"},
		{"ftp://me:hunter2@example.com", "A: b", "scheme is ftp"},
		{"https:/me:hunter2@example.com", "A: b", "should end in ://"},
		{"HTTP//example.com", "A: b", "should end in ://"},
		{`https:\\example.com`, "A: b", "should end in ://"},
		{"example.com:70000", "A: b", "port is not between"},
		{"example.com", "Authorization Bearer hunter2", `header 1 should look like "Name: value"`},
		{"example.com", "Bearer hunter2:x", "should look like"},
		{"example.com", "A: hunter2\r\nB: c", "line break"},
		{"example.com", "connection: close", "is Connection"},
	} {
		_, err := parseTarget(c.url, []string{c.header})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q, %q: got %v, want %q", c.url, c.header, err, c.want)
		}
	}
}

func TestCAFilesAsSaved(t *testing.T) {
	server := startGo(t, ok, nil)
	der := server.Certificate().Raw
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	for name, c := range map[string]struct {
		content []byte
		problem string
	}{
		"pem":     {text, ""},
		"der":     {der, ""},
		"notepad": {slices.Concat([]byte("\uFEFF"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))), ""},
		"empty":   {[]byte{}, "holds no certificate"},
		"huge":    {make([]byte, 9<<20), "over 8 MiB"},
		"missing": {nil, "--ca "},
	} {
		path := filepath.Join(t.TempDir(), name)
		if c.content != nil {
			if err := os.WriteFile(path, c.content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		r, err := Run(t.Context(), Options{URL: server.URL, CAFile: path, Timeout: hangTimeout})
		if c.problem != "" {
			wantError(t, err, c.problem)
		} else if err != nil || !r.TLS.Verified {
			t.Errorf("%s: %v", name, err)
		}
	}
}
