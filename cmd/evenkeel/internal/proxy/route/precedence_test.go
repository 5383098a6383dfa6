package route

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// parseRoutes takes the keys of each route, in which AUTH stands for an auth service.
func parseRoutes(t testing.TB, keys ...string) []config.Route {
	t.Helper()
	text := "upstreams: {u: {url: u.test}}\nlisteners: [{address: 1, routes: [{upstream: u, " + strings.Join(keys, "}, {upstream: u, ") + "}]}]"
	c, err := config.Parse("f", []byte(strings.ReplaceAll(text, "AUTH", "auth: {url: a.test}")))
	if err != nil {
		t.Fatal(err)
	}
	return c.Listeners[0].Routes
}

func TestPrecedence(t *testing.T) {
	routes := parseRoutes(t,
		"name: root",
		"name: long, path: /a/1/long",
		"name: first, path_regex: '^/a/\\d'",
		"name: second, path_regex: '^/a/'",
		"name: first-put, path_regex: '^/a/\\d', methods: PUT",
		"name: exact, path_exact: /a/1",
		"name: exact-any, path_exact: '/a/{x}'",
		"name: slash, path_exact: /a/1/",
		"name: home, path_exact: /",
		"name: host, hosts: h.test",
		"name: b, path: /b",
		"name: beta, path: /b, match_headers: {X-Beta: 'yes'}",
		"name: beta-eu, path: /b, match_headers: {X-Beta: 'yes', X-Zone: eu}",
		"name: b-post, path: /b, methods: [POST, HEAD]",
		"name: beta-post, path: /b, methods: POST, match_headers: {X-Beta: 'yes'}",
		"name: b-put, path: /b, methods: PUT",
		"name: only-beta, path: /c, match_headers: {X-Beta: 'yes'}",
		"name: words, path_regex: '^/café au'",
		"name: keys, path_regex: '^/users/[^/]+/keys.*$', AUTH",
		"name: login, path_regex: '^/login$', AUTH",
		"name: secret, path_exact: /secret, AUTH",
		"name: own, path_exact: /own, AUTH",
		"name: own-slash, path_exact: /own/",
		"name: admin, path: /admin, AUTH",
		"name: images, path_regex: '\\.png$', auth: none",
	)
	table := NewTable(routes)
	for request, want := range map[string]string{
		"GET x /":                       "home",
		"GET x /a/1":                    "exact",
		"GET x /a/2":                    "exact-any",
		"GET x /a/1/":                   "slash",
		"GET x /a/":                     "second",
		"GET x /a/1/long":               "first",
		"PUT x /a/1/long":               "first-put",
		"GET x /a/b/c":                  "second",
		"GET h.test /a/1":               "host",
		"GET x /b X-Beta=no":            "b",
		"GET x /b X-Beta=no X-Beta=yes": "beta",
		"GET x /b X-Beta=yes X-Zone=eu": "beta-eu",
		"PUT x /b X-Beta=yes":           "b-put",
		"POST x /b X-Beta=yes":          "beta-post",
		"GET x /c":                      "root",
		"GET x /c X-Beta=yes":           "only-beta",
		"GET x /caf%C3%A9%20au":         "words",
		"GET x /users/7/%6Beys":         "keys",
		"GET x /users/7/keys%0A%FF":     "keys",
		"GET x /users/7%2F8/keys":       "ambiguous",
		"GET x /users%2F7/keys":         "ambiguous",
		"GET x /users/7/KEYS":           "ambiguous",
		"GET x //users/7/keys":          "ambiguous",
		"GET x /login/":                 "ambiguous",
		"GET x /login;x":                "ambiguous",
		"GET x /secret/":                "ambiguous",
		"GET x /secret//":               "ambiguous",
		"GET x /secret/.":               "ambiguous",
		"GET x /Secret":                 "ambiguous",
		"GET x /secret/x":               "root",
		"GET x /own/":                   "own-slash",
		"GET x /admin/a.png":            "images",
		"GET x /admin/a;.png":           "ambiguous",
		"GET x /users/7/KEYS.png":       "ambiguous",
	} {
		words, header, got := strings.Fields(request), http.Header{}, "ambiguous"
		for _, field := range words[3:] {
			name, value, _ := strings.Cut(field, "=")
			header.Add(name, value)
		}
		if i := table.Match(words[0], words[1], words[2], header); i != Ambiguous {
			got = routes[i].Name
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestRewriteWithNames(t *testing.T) {
	for keys, paths := range map[string]map[string]string{
		"path: '/u/{id}/a', rewrite: '/a/{id}/'": {"/u/7/a": "/base/a/7", "/u/%37%20/a/x%2Fy": "/base/a/%37%20/x%2Fy", "/u/7/a/../a": ""},
		"path_exact: /a/, rewrite: /b/":          {"/a/": "/base/b/"},
		"path_regex: '^/a', rewrite: /b":         {"/a/c": "/base/b"},
		"path_regex: '^/é-(?P<x>.*)', rewrite: '/f/{x}'": {
			"/%C3%A9-a%3Fb/%2F": "/base/f/a%3Fb/%2F", "/é-": "/base/f/", "/é-../x": "", "/é-%2e.%5Cx": "", "/é-..;/x": "",
		},
		"path_regex: '^/(?P<x>[^/]+)(/(?P<y>z))?', rewrite: '/{x}.json/{y}'": {"/a": "/base/a.json/", "/a/z": "/base/a.json/z", "/a;": "", "/a%3b": ""},
	} {
		w := NewRewriter(&parseRoutes(t, keys)[0], "/base")
		for path, want := range paths {
			if got, ok := w.Rewrite(path); ok != (want != "") || ok && got != want {
				t.Errorf("%s: %s: got %q, %t", keys, path, got, ok)
			}
		}
	}
}

func manyRoutes(count int) *Table {
	routes := make([]config.Route, count)
	for i := range routes {
		routes[i] = config.Route{Path: fmt.Sprint("/api/service", i), Auth: new(config.Auth)}
	}
	return NewTable(routes)
}

func TestMatchAllocatesNothing(t *testing.T) {
	table := manyRoutes(1000)
	for path, want := range map[string]int{"/api/service999/Orders/7": 999, "/api/Other": NotFound} {
		if n := testing.AllocsPerRun(10, func() {
			if got := table.Match("GET", "a.test", path, nil); got != want {
				t.Errorf("%s: got %d", path, got)
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations", path, n)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, count := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			table, path := manyRoutes(count), fmt.Sprintf("/api/service%d/orders/7", count-1)
			b.ReportAllocs()
			for b.Loop() {
				table.Match("GET", "a.test", path, nil)
			}
		})
	}
}
