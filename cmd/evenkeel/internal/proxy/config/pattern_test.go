package config

import (
	"fmt"
	"strings"
	"testing"
)

func parseRoutes(routes string) (*Config, error) {
	return Parse("f", []byte("upstreams: {u: {url: u.test}}\nlisteners: [{address: 1, routes: ["+routes+"]}]"))
}

func TestForeignPatternsAreRefusedWithAFix(t *testing.T) {
	for fix, paths := range map[string][]string{
		"write {id}":           {"/u/:id", "/u/:id/x", "/u/<id>", "/u/<int:id>/x", "/u/[id]/x", "/u/{id:[0-9]+}", "/u/{id?}", "/u(/:id)", "/u/{id=*}"},
		"write its value":      {"/$prefix/x", "/v$1", "/$(PREFIX)", "/{{ .Prefix }}", "/{$PREFIX}", "/{env.PREFIX}", "/%PREFIX%", "/$metadata/$id", "$PREFIX/x"},
		"remove it":            {"/u/*", "/u/**", "/u/{rest...}", "/u/{*rest}", "/u/*rest", "/u/.*", "/u/(.*)", "/u/.+", "/u/..."},
		"a regular expression": {"^/u", "/u$", "/v[12]", "/u/[0-9]+/x", "/(a|b)", `/u/\d+`, "~ /u", "~* /u", "/u/(.*)/x", "/(?i)u", "/a{2}"},
		"a whole segment":      {"/u/*/x", "/*.php", "/u/{id}.json", "/v{n}", "/u/{}", "/u/{id", "/u/{$}"},
		"the path alone":       {"= /u", "^~ /u"},
		"a route of its own":   {"/a /b", "/a,/b"},
		"its own name":         {"/{a}/{a}"},
		"begin with a slash":   {"u/{id}"},
	} {
		for _, path := range paths {
			if _, err := parseRoutes("{upstream: u, path: '" + path + "'}"); !strings.Contains(fmt.Sprint(err), fix) {
				t.Errorf("%s: got %v, want %q", path, err, fix)
			}
		}
	}
}

func TestOrdinaryPathsAreNoPatterns(t *testing.T) {
	for written, want := range map[string]string{
		"/odata/$metadata": "", "/Products(1)/$value": "", "/wiki/Go_(game)": "", "/Patient/$everything": "", "/$/ping": "",
		"/v1/things:batchGet": "", "/~ann": "", "/c++": "", "/@scope/a.b,c=d": "", "/.well-known": "", "/u/{user-id}/{x}": "",
		"/u/{id}/": "/u/{id}", "/%3Aid/%24var/%2A": "/:id/$var/*", "/%7Bid%7D": "", "/my files/{é}": "/my%20files/{é}", "/%C3%A9%AB%CD": "",
	} {
		if want == "" {
			want = written
		}
		if got, err := parseRoutePath(written); got != want || err != nil {
			t.Errorf("%s: got %q, %v", written, got, err)
		}
	}
}

func TestPatternsInOtherKeysAreRefused(t *testing.T) {
	for route, fix := range map[string]string{
		"rewrite: /v2/:id":              "write plain text",
		"hosts: '{tenant}.example.com'": "not a host",
		"hosts: '~^api.+'":              "not a host",
		"hosts: $HOST":                  "not a host",
		"hosts: _":                      "remove the key",
		"methods: PUT|POST":             "[GET, POST]",
		"methods: any":                  "remove the key",
		"path: /u/{id}":                 "in quotes",
		"path: '/u/{a}'}, {upstream: u, path: '/u/{b}'": "matches the same",
	} {
		if _, err := parseRoutes("{upstream: u, " + route + "}"); !strings.Contains(fmt.Sprint(err), fix) {
			t.Errorf("%s: got %v, want %q", route, err, fix)
		}
	}
	if _, err := parseBaseURL("https://u.test/${BASE}"); err == nil {
		t.Error("a variable passes in a base path")
	}
}
