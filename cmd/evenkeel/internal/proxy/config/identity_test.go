package config

import (
	"strings"
	"testing"
)

func TestIdentityMatches(t *testing.T) {
	for pattern, c := range map[string]struct{ yes, no string }{
		"SPIFFE://Example.org/ns/a": {"spiffe://example.org/ns/a", "spiffe://example.org/ns/A spiffe://example.org/ns/a/b"},
		"spiffe://example.org/*":    {"spiffe://example.org/a", "spiffe://example.org spiffe://example.org/ spiffe://example.org.test/a spiffe://example.org@b/a"},
		"spiffe://e/ns/*":           {"spiffe://e/ns/a spiffe://e/ns/a/b", "spiffe://e/ns spiffe://e/nsa spiffe://e/ns/../b spiffe://e/ns/%2E%2E/b spiffe://e/ns//a"},
		"urn:example:a":             {"urn:example:a", "urn:example:ab"},
		"A.example.org":             {"a.example.org A.EXAMPLE.org", "*.example.org b.a.example.org"},
		"*.example.org":             {"a.example.org a.b.Example.org", "example.org .example.org badexample.org spiffe://b/a.example.org"},
	} {
		id, err := parseIdentity(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for want, names := range map[bool]string{true: c.yes, false: c.no} {
			for name := range strings.FieldsSeq(names) {
				if id.Matches(name) != want {
					t.Errorf("%s matches %s: want %t", pattern, name, want)
				}
			}
		}
	}
}

// wantMistake checks that a config is refused, at its last line, with the given advice.
func wantMistake(t *testing.T, text, advice string) {
	t.Helper()
	place := Place{"f.yaml", strings.Count(text, "\n") + 1}
	_, err := Parse(place.Source, []byte(text))
	if err == nil || !strings.HasPrefix(err.Error(), place.String()+": ") || !strings.Contains(err.Error(), advice) {
		t.Errorf("%s\ngot %v, want %q at %s", text, err, advice, place)
	}
}

func TestMistakesInIdentities(t *testing.T) {
	const route = "upstreams: {a: {url: 80}}\nlisteners:\n- address: 1\n  routes:\n  - upstream: a\n    allow_callers: "
	for callers, advice := range map[string]string{
		"a.test":                     "give it tls with client_ca",
		"[]":                         "the list is empty",
		"":                           "there is no value",
		`"*"`:                        "is no URI or DNS name",
		"10.0.0.1":                   "is no URI or DNS name",
		"CN=cart":                    "is no URI or DNS name",
		"a.test:443":                 "is no URI name",
		"spiffe://e/a, spiffe://e/b": "several as a list",
		"spiffe://e/*/a":             "whole last segment",
		"spiffe://e/a*":              "whole last segment",
		"spiffe://e/a/":              "ends in a slash",
	} {
		wantMistake(t, route+callers, advice)
	}
	const secured = "upstreams: {a: {url: 80}}\nlisteners:\n- address: 1\n  tls: [{cert: a, key: a, client_ca: a}, {cert: b, key: b, client_ca: b}]\n  routes:\n  - "
	const listed, authorized = "{upstream: a, hosts: a.test, allow_callers: b.test", "{upstream: a, hosts: a.test, auth: {url: 81}"
	wantMistake(t, secured+"{upstream: a, allow_callers: b.test}", "give the route hosts")
	wantMistake(t, secured+listed+"}\n  - "+authorized+", path_regex: ^/a}", "past its allow_callers")
	wantMistake(t, secured+authorized+"}\n  - "+listed+", path_regex: ^/a}", "past its auth")
	mustParse(t, secured+listed+"}\n  - "+listed+", path_regex: ^/a}")
	wantMistake(t, "listeners: {address: 1, routes: {upstream: a}}\nupstreams:\n a:\n  url: https://a\n  tls: {insecure: true, server_name: 'spiffe://e/a'}", "would not be checked")
}
