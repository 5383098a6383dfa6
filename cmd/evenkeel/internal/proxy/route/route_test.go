package route

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

var routes = []config.Route{
	{Name: "root"},
	{Name: "api", Path: "/api"},
	{Name: "read", Path: "/api", Methods: []string{"GET"}},
	{Name: "files", Path: "/files", Methods: []string{"GET"}},
	{Name: "head", Path: "/files", Methods: []string{"HEAD"}},
	{Name: "admin", Path: "/api/admin", Auth: new(config.Auth)},
	{Name: "café", Path: "/caf%C3%A9"},
	{Name: "user", Path: "/users/{id}"},
	{Name: "me", Path: "/users/me", Auth: new(config.Auth)},
	{Name: "keys", Path: "/users/{id}/keys", Auth: new(config.Auth)},
	{Name: "any keys", Path: "/{kind}/root/keys"},
	{Name: "ops", Hosts: []string{"ops.test"}, Path: "/ops", Auth: new(config.Auth)},
	{Name: "wild", Hosts: []string{"*.example.com"}},
	{Name: "deep", Hosts: []string{"*.eu.example.com"}, Path: "/eu"},
	{Name: "exact", Hosts: []string{"a.example.com", "::1"}},
}

func TestMatch(t *testing.T) {
	table := NewTable(routes)
	for request, want := range map[string]string{
		"GET x /":                       "root",
		"GET x /apis":                   "root",
		"PUT x /api/":                   "api",
		"get x /api":                    "read",
		"HEAD x /api":                   "read",
		"HEAD x /files":                 "head",
		"GET x /api/admin/x":            "admin",
		"GET x /API":                    "root",
		"GET x /caf%c3%a9/x":            "café",
		"GET x /café":                   "café",
		"GET x /api/a%2Fb//c/../.d;e":   "read",
		"GET x /users":                  "root",
		"GET x /users/":                 "root",
		"GET x /users/7/x":              "user",
		"GET x /users/%7B%7D":           "user",
		"GET x /users/me":               "me",
		"GET x /users/me/keys":          "keys",
		"GET x /users/root/keys/1":      "keys",
		"GET x /teams/root/keys":        "any keys",
		"GET x /users/7/8/keys":         "user",
		"GET x /users/ME":               "ambiguous",
		"GET x /users/7/KEYS":           "ambiguous",
		"GET x /users//keys":            "ambiguous",
		"GET x /users/7%2F8/keys":       "ambiguous",
		"GET x /users/../keys":          "ambiguous",
		"GET ops.test /OPS/root/keys":   "ambiguous",
		"GET example.com /":             "root",
		"GET b.example.com /api":        "wild",
		"GET a.b.eu.example.com /eu":    "deep",
		"GET a.eu.example.com /us":      "wild",
		"GET A.Example.com.:443 /":      "exact",
		"GET [::1]:80 /":                "exact",
		"GET x /api/Admin":              "ambiguous",
		"GET x /api//admin":             "ambiguous",
		"GET x /api/x/../admin":         "ambiguous",
		"GET x /api/x/%2E./admin":       "ambiguous",
		"GET x /api/admin%2f":           "ambiguous",
		"GET x /api/x//../admin":        "ambiguous", // This reaches /admin only if slashes are merged.
		"GET x /api/x//../../admin":     "ambiguous", // This reaches /admin only if slashes are not merged.
		"GET x /api/a%2Fb/%2e%2e/admin": "ambiguous", // This reaches /admin only if %2F is not decoded.
	} {
		words, got := strings.Fields(request), "ambiguous"
		if i := table.Match(words[0], words[1], words[2], nil); i != Ambiguous {
			got = routes[i].Name
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestRewrite(t *testing.T) {
	for _, c := range [][4]string{
		{"/a/b%2Fc", "/a", "/x/y", "/x/y/b%2Fc"},
		{"/a", "/a", "", "/"},
		{"/a/", "/a", "/x", "/x/"},
		{"/café/b", "/caf%C3%A9", "", "/b"},
		{"/b/../c", "", "/x", "/x/b/../c"},
		{"/../c", "", "/x", ""},
		{"/a/..%5Ca", "/a", "/x", ""},
	} {
		if got, ok := NewRewriter(&config.Route{Path: c[1], Rewrite: &c[2]}, "").Rewrite(c[0]); ok != (c[3] != "") || ok && got != c[3] {
			t.Errorf("%q: got %q, %t", c, got, ok)
		}
	}
}

// A path that is let through takes the same route as Go's own reading of it.
func FuzzMatch(f *testing.F) {
	f.Add("api/x/%2e%2e/admin")
	f.Add("files//a/.")
	table := NewTable(routes)
	f.Fuzz(func(t *testing.T, rest string) {
		index := table.Match("GET", "x", "/"+rest, nil)
		plain, err := url.PathUnescape("/" + rest)
		if err != nil || index == Ambiguous {
			return
		}
		clean := (&url.URL{Path: path.Clean(plain)}).EscapedPath()
		if other := table.find("GET", "x", clean, nil); other != index {
			t.Errorf("%q takes route %d, but %q takes %d", rest, index, clean, other)
		}
	})
}
