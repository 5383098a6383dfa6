package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRoutingMistakesSayHowToFixThem(t *testing.T) {
	for route, fix := range map[string]string{
		"upstream: u, path: /a, path_exact: /b":                                                "keep one",
		"upstream: u, path_exact: /a/*":                                                        "write path",
		"upstream: u, path_regex: '^/(?!admin)'":                                               "no lookaround",
		"upstream: u, path_regex: '~* ^/a'":                                                    "remove the ~",
		"upstream: u, path_regex: '^api/'":                                                     "begins with a slash",
		"upstream: u, path_regex: '^/a%20b'":                                                   "the character itself",
		`upstream: u, path_regex: "^/\d+"`:                                                     "single quotes",
		"upstream: u, path_regex: '^/(.*)', rewrite: /$1":                                      "(?P<id>...)",
		"upstream: u, path: '/u/{id}', rewrite: '/v/{di}'":                                     "use one of id",
		"upstream: u, rewrite: '/v/{id}'":                                                      "add it there",
		"upstream: u, match_headers: {Host: a}":                                                "hosts",
		"upstream: u, match_headers: {X-A: '*'}":                                               "as it stands",
		"upstream: u, match_headers: {X-A: a, x-a: b}":                                         "remove one",
		"upstream: u, match_headers: {}":                                                       "add one",
		"upstream: u, auth: off":                                                               "or none",
		"upstream: u, respond: {}":                                                             "keep one",
		"path: /a":                                                                             "add it, or split",
		"respond: {body: a}, rewrite: /b":                                                      "remove this key",
		"respond: {status: 204, body: a}":                                                      "remove it",
		"respond: {status: 101}":                                                               "200 to 599",
		"respond: {body: {a: b}}":                                                              "in quotes",
		"redirect: example.com/new":                                                            "begin it with https://",
		"redirect: {to: /a, status: 200}":                                                      "write 301",
		"redirect: 'https://$host$request_uri'":                                                "write {host}",
		"redirect: 'https://a.test/a b'":                                                       "%20",
		"path_regex: '^/(?P<x>.*)', redirect: 'https://a.test{x}'":                             "put a slash",
		"path: '/{host}', redirect: 'https://{host}/'":                                         "rename it",
		"split: {u: 0}":                                                                        "above zero",
		"split: {v: 1}":                                                                        "no upstream",
		"split: {u: 50%}":                                                                      "whole number",
		"upstream: u, max_body: 0":                                                             "write none",
		"upstream: u, max_body: '1,5MB'":                                                       "such as 512KiB",
		"upstream: u, max_body: 1.000MB":                                                       "such as 512KiB",
		"upstream: u, request_headers: {set: {X-A: '{clientip}'}}":                             `did you mean "client_ip"`,
		"upstream: u, request_headers: {set: {X-A: {host}}}":                                   "in quotes",
		"upstream: u, request_headers: {set: {X-A: $remote_addr}}":                             "write {client_ip}",
		`upstream: u, response_headers: {set: {X-A: "secret\r\nb"}}`:                           "on one line",
		"upstream: u, request_headers: {set: {X-A: ''}}":                                       "under remove",
		"upstream: u, request_headers: {set: {Host: a}}":                                       "preserve_host",
		"upstream: u, request_headers: {set: {Content_Length: 1}}":                             "remove it",
		"upstream: u, request_headers: {set: {A: b}, remove: a}":                               "name it once",
		"upstream: u, request_headers: {cookie_flags: Secure}":                                 "move this",
		"upstream: u, response_headers: {cookie_flags: secur}":                                 `did you mean "Secure"`,
		"upstream: u, match_headers: {X-Ip: a}, request_headers: {set: {X-Ip: '{client_ip}'}}": "any caller could send it",
		"upstream: u, rate_limit: {per_second: 1, per: clinet}":                                "write client",
		"upstream: u, timeout: '${EVENKEEL_UNSET}'":                                            "EVENKEEL_UNSET is not set",
		"upstream: u, timeout: '${A:?}'":                                                       "write ${NAME}",
		"upstream: u, timeout: ${A}":                                                           "in quotes",
		"upstream: u, match_headers: {X-Role: a}}, {upstream: u, auth: {url: a.test, headers: X-Role}": "any caller could send it",
	} {
		_, err := parseRoutes("{" + route + "}")
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "f:2: ") || !strings.Contains(text, fix) || strings.Contains(text, "\n") || strings.Contains(text, "secret") {
			t.Errorf("%s: got %v, want one error with %q", route, err, fix)
		}
	}
}

func TestRegexRouteMustOwnUpToBypassingAuth(t *testing.T) {
	// G stands for the keys of a guarded route, and U for those of an open one.
	for routes, example := range map[string]string{
		`{G, path: /admin}, {U, path_regex: '\.png$'}`:                                     `"/admin/.png"`,
		`{G, path: /admin}, {U, path_regex: '\.png$', auth: none}`:                         "",
		`{G, path: /admin}, {G, path_regex: '\.png$'}`:                                     "",
		`{G, path: /admin}, {U, path_regex: '^/api/\d+/'}`:                                 "",
		`{G, path: /admin}, {U, path_regex: '^/admins'}`:                                   "",
		`{G, path: /admin}, {U, path_regex: '^/[A-Z]+$'}`:                                  `"/ADMIN"`,
		`{G, path: /café}, {U, path_regex: '^/caf./'}`:                                     `"/café/"`,
		`{G}, {U, path_regex: '^/a'}`:                                                      `"/a"`,
		`{G}, {U, path: /pub}, {U, path_regex: '^/pub/.*png'}`:                             "",
		`{G}, {U, path: /pub}, {U, path_regex: '^/pub.*png'}`:                              `"/pubpng"`,
		`{G}, {U, path: /pub, methods: GET}, {U, path_regex: '^/pub/'}`:                    `"/pub/"`,
		`{G, path: '/u/{id}/keys'}, {U, path_regex: '^/u/\d/'}`:                            `"/u/0/keys"`,
		`{G, path: /a, methods: POST}, {U, path_regex: '^/a', methods: GET}`:               "",
		`{G, path: /a, methods: GET}, {U, path_regex: '^/a', methods: HEAD}`:               `"/a"`,
		`{G, path_exact: /a}, {U, path_regex: '^/a'}`:                                      "",
		`{G, path_exact: /a}, {U, path_regex: '^/a', hosts: a.test}`:                       `"/a"`,
		`{G, path_regex: '^/a/b'}, {U, path_regex: '^/a'}`:                                 "",
		`{U, path_regex: '^/a'}, {G, path_regex: '^/a/b'}`:                                 `"/a/b"`,
		`{U, path_regex: '^/a/$'}, {G, path_regex: '^/a$'}`:                                `"/a/"`,
		`{G, path_regex: '^/a'}, {U, path_regex: '^/a', match_headers: {A: b}}`:            `"/a"`,
		`{U, path_regex: '^/a'}, {G, path_regex: '^/a', methods: POST}`:                    "",
		`{G, hosts: a.test}, {U, path_regex: '^/a'}`:                                       "",
		`{G, hosts: a.test}, {U, path_regex: '^/a', hosts: b.test}`:                        "",
		`{G, hosts: '*.test'}, {U, path_regex: '^/a', hosts: [x.example, '*.eu.test']}`:    `"/a"`,
		`{G, hosts: a.test}, {U, path_regex: '^/a', hosts: a.test, match_headers: {A: b}}`: `"/a"`,
	} {
		_, err := parseRoutes(strings.NewReplacer("{G", "{upstream: u, auth: {url: a.test}", "{U", "{upstream: u").Replace(routes))
		if text := fmt.Sprint(err); example == "" && err != nil || example != "" && (!strings.Contains(text, example) || !strings.Contains(text, "auth: none")) {
			t.Errorf("%s: got %v, want %s", routes, err, example)
		}
	}
}

func TestAllowCallersIsGuardedFromRegexRoutes(t *testing.T) {
	const callers, auth = "allow_callers: a.test", "auth: {url: a.test}"
	for keys, refused := range map[[2]string]bool{{callers, ""}: true, {auth, callers}: true, {callers, callers}: false, {auth, callers + ", auth: none"}: false} {
		_, err := Parse("f", fmt.Appendf(nil, "listeners: {address: 1, tls: {cert: c, key: k, client_ca: a}, routes: [{respond: {}, %s}, {respond: {}, path_regex: a, %s}]}", keys[0], keys[1]))
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "auth: none") {
			t.Errorf("%q: got %v", keys, err)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"10MiB": 10 << 20, "10 MB": 1e7, "100m": 100 << 20, "1.5Ki": 1536, "5242880": 5 << 20, "None": 0} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}

func TestVariablesStayText(t *testing.T) {
	const awkward = "a: [b, '${PORT}'] # c\n- d"
	t.Setenv("TEXT", awkward)
	t.Setenv("PORT", "81")
	t.Setenv("EMPTY", "")
	c := mustParse(t, `listeners:
  - address: 0.0.0.0:${PORT:-80} # ${EVENKEEL_UNSET}
    routes:
      - respond: {body: &body "${TEXT}|${EMPTY:-x}|${EVENKEEL_UNSET:-http://y}|${EMPTY:-}|$${PORT}|$PORT"}
      - {path: "/${PORT}", respond: {body: *body}}`)
	l := c.Listeners[0]
	for _, r := range l.Routes {
		if r.Respond.Body != awkward+"|x|http://y||${PORT}|$PORT" {
			t.Errorf("got %q", r.Respond.Body)
		}
	}
	if l.Address.Addr != "0.0.0.0:81" || l.Routes[1].Path != "/81" {
		t.Errorf("got %+v", l)
	}
	if _, err := parseRoutes("{upstream: u, path: '/${EMPTY}'}"); !strings.Contains(fmt.Sprint(err), "EMPTY is empty") {
		t.Errorf("got %v", err)
	}
}

func TestFileFollowsASwapOfLinks(t *testing.T) {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	publish := func(version, text string) { // This is how the kubelet updates a ConfigMap.
		check(os.Mkdir(filepath.Join(dir, version), 0o700))
		check(os.WriteFile(filepath.Join(dir, version, "proxy.yaml"), []byte(text), 0o600))
		check(os.Symlink(version, filepath.Join(dir, "..next")))
		check(os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	}
	f := File{Name: filepath.Join(dir, "proxy.yaml")}
	if err := os.Symlink("..data/proxy.yaml", f.Name); err != nil {
		t.Skip("this user cannot make symbolic links: ", err)
	}
	expect := func(looks ...bool) {
		t.Helper()
		for i, want := range looks {
			if f.Changed() != want {
				t.Fatalf("look %d: want %t", i, want)
			}
		}
	}
	publish("1", sample)
	_, err := f.Read()
	check(err)
	publish("2", sample)
	expect(false, false)
	publish("3", "half")
	expect(false)
	publish("4", "broken")
	expect(false, true)
	if _, err := f.Read(); err == nil {
		t.Fatal("a broken file was read")
	}
	expect(false, false)
	publish("5", "watch: true\n"+sample)
	expect(false, true)
	if c, err := f.Read(); err != nil || !c.Watch {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestOutlineShowsEachKindOfRoute(t *testing.T) {
	c, err := parseRoutes(`{path_exact: /a/, redirect: '/b{uri}'}, {path_regex: '^/c', match_headers: {x-key: secret}, respond: {}}, {split: {u: 2}}`)
	const want = "127.0.0.1:1\n  * * = /a/ -> redirect 302 to /b{uri}\n  * * ~ ^/c [X-Key] -> respond 200\n  * * / -> https://u.test/ (weight 2)\n"
	if err != nil || c.Outline() != want {
		t.Errorf("got %v, %q", err, c.Outline())
	}
}
