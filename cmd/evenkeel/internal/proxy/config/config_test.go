package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sample = `version: 1
listeners:
  - address: 8080 # café
    routes:
      - hosts: [api.example.com, "*.example.org"]
        path: /orders
        methods: [GET, POST]
        upstream: orders
        timeout: 2s
        auth: {url: "http://auth.example.com/check", headers: [X-User]}
upstreams:
  orders:
    url: https://orders.example.com
    addresses: [a.example.com, "[::1]:8443"]
    rate_limit: {per_second: 2.5}
`

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("proxy.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSample(t *testing.T) {
	c := mustParse(t, sample)
	const outline = "127.0.0.1:8080\n  GET,POST api.example.com,*.example.org /orders -> https://orders.example.com/orders (auth at auth.example.com)\n"
	if got := c.Outline(); got != outline {
		t.Errorf("got %q", got)
	}
	r, u := c.Listeners[0].Routes[0], c.Upstreams[0]
	if r.Name != "orders" || !r.Admission || r.Policy.Timeout != 2*time.Second || c.Admin != (Address{}) || c.AccessLog != "" || c.OTLP != nil {
		t.Errorf("got %+v in %+v", r, c)
	}
	if got := fmt.Sprint(u.Addresses, u.Policy.RateLimit); got != "[a.example.com:443 [::1]:8443] {2.5 3 false }" {
		t.Errorf("got %s", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	want := mustParse(t, sample)
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + sample,
		"CRLF":            edit("\n", "\r\n"),
		"CR":              edit("\n", "\r"),
		"UTF-16":          utf16,
		"Latin-1 comment": edit("é", "\xe9"),
		"blank tabs":      edit("upstreams:", "\t\n\t# note\nupstreams:"),
		"markers":         "---\n" + sample + "---\n",
		"no version":      edit("version: 1\n", ""),
		"letter case":     edit("GET, POST", "get, Post", "api.example.com", "API.Example.COM.", "https://orders", "HTTPS://Orders", "X-User", "x-USER", "2s", "2S"),
		"spaces":          edit("2s", "2 s", "8080", `" :8080 "`),
		"final slash":     edit("/orders\n", "/orders/\n"),
		"no scheme":       edit("https://orders", "orders"),
		"a lone item":     edit("[X-User]", "X-User"),
		"an alias":        edit("upstream: orders", "upstream: &o orders\n        name: *o"),
	} {
		got, err := Parse("proxy.yaml", []byte(text))
		if err == nil {
			got.binds = want.binds // Their lines may differ.
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	for _, c := range []struct {
		old, new string
		line     int
		fix      string
	}{
		{"timeout: 2s", "timeuot: 2s", 9, `did you mean "timeout"?`},
		{"timeout: 2s", "colour: red", 9, "use one of name, hosts"},
		{"timeout: 2s", "timeout: 30", 9, "write 30s or 30ms"},
		{"timeout: 2s", "timeout: 0s", 9, "write none"},
		{"timeout: 2s", "timeout: -1s", 9, "such as 250ms"},
		{"timeout: 2s", "timeout:", 9, "add one or remove the key"},
		{"timeout: 2s", "timeout: [2s]", 9, "a single value"},
		{"timeout: 2s", "timeout: “2s”", 9, "straight"},
		{"timeout: 2s", "path: /other", 9, "already given on line 6"},
		{"timeout: 2s", "timeout:\u00a02s", 9, "no-break space"},
		{"version: 1", "```yaml", 1, "Markdown fence"},
		{"https://orders.example.com", "unix:/run/orders.sock", 13, "addresses: [unix:/path]"},
		{"https://orders.example.com", "https:/orders.example.com", 13, "mistyped"},
		{"https://orders.example.com", "http//orders.example.com", 13, "mistyped"},
		{"    routes:", "    http3: true\n    routes:", 4, "give the listener tls"},
		{"8080 # café", "unix:/run/s\n    http3: true", 4, "needs a UDP port"},
		{"https://orders.example.com", "http://orders.example.com\n    http3: auto", 14, "begin the upstream's URL with https://"},
		{"rate_limit: {per_second: 2.5}", "http3: allways", 15, `did you mean "always"?`},
		{"timeout: 2s", "retries: 11", 9, "from 0 to 10"},
		{"        timeout", "\ttimeout", 9, "use plain spaces"},
		{"        timeout", "       timeout", 9, "check the indentation"},
		{`"*.example.org"`, "*.example.org", 5, "in quotes"},
		{"api.example.com", "api.example.com:443", 5, "without scheme or port"},
		{"[GET, POST]", "GET, POST", 7, "[GET, POST]"},
		{"[GET, POST]", "[]", 7, "remove the key"},
		{"path: /orders", "path: orders", 6, `write "/orders"`},
		{"path: /orders", "path: /orders/*", 6, "remove it"},
		{"path: /orders", "path: /a/../b", 6, "remove it"},
		{"upstream: orders", "upstream: order", 8, `did you mean "orders"?`},
		{"        upstream: orders\n", "", 5, `"upstream" is missing`},
		{"upstreams:", "      - {hosts: API.example.com, path: /orders/, methods: get, upstream: orders}\nupstreams:", 11, "line 5 matches the same"},
		{"X-User", "Content-Length", 10, "remove it"},
		{"headers: [X-User]", "tls: {insecure: true}", 10, "not https"},
		{"version: 1", "version: 2", 1, "write 1"},
		{"version: 1", "admin: 8080", 1, "already used on line 3"},
		{"version: 1", "access_log: true", 1, "stdout"},
		{"version: 1", "zone: a", 1, "no zone"},
		{"8080", "80800", 3, "host:port"},
		{"https://orders.example.com", "https://me:secret@orders.example.com", 13, "remove it"},
		{"https://orders.example.com", "orders.example.com:8080", 13, "http:// or https://"},
		{"https://orders.example.com", "https://orders.example.com/?secret", 13, "remove it"},
		{"2.5", "NaN", 15, "above zero"},
		{"2.5}\n", "2.5}\n---\na: b\n", 16, "remove the ---"},
		{sample, "# nothing\n", 1, "needs listeners"},
	} {
		_, err := Parse("proxy.yaml", []byte(strings.Replace(sample, c.old, c.new, 1)))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, fmt.Sprintf("proxy.yaml:%d: ", c.line)) || !strings.Contains(text, c.fix) || strings.Contains(text, "secret") {
			t.Errorf("%q: got %v; want line %d and %q", c.new, err, c.line, c.fix)
		}
	}
}

func TestAliasesCannotMultiplyWithoutEnd(t *testing.T) {
	many := func(alias string) string { return strings.Repeat(", *"+alias, 2000) }
	text := "upstreams: {u: {url: u.test}}\nlisteners: [&l {address: 1, routes: [&r {upstream: u, methods: [&m GET" + many("m") + "]}" + many("r") + "]}" + many("l") + "]"
	if _, err := Parse("proxy.yaml", []byte(text)); err == nil || strings.Count(err.Error(), "\n") >= maxErrors {
		t.Errorf("got %v", err)
	}
}

func TestCertificateErrorsNameTheLine(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "proxy.yaml")
	for name, text := range map[string]string{file: sample + "    tls: {ca: ca.pem}\n", filepath.Join(dir, "ca.pem"): "not PEM"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := (&File{Name: file}).Read()
	if err == nil {
		_, err = c.Certificates()
	}
	if text := fmt.Sprint(err); !strings.HasPrefix(text, file+":16: ") || !strings.Contains(text, "holds no certificate") {
		t.Errorf("got %v", err)
	}
}

func TestFlags(t *testing.T) {
	for _, c := range []struct {
		flags Flags
		want  string
	}{
		{Flags{Listen: ":80", To: " API.example.com "}, "127.0.0.1:80\n  * * / -> https://api.example.com/\n"},
		{Flags{Listen: "0.0.0.0:80", To: "localhost:3000/v1/"}, "0.0.0.0:80\n  * * / -> http://localhost:3000/v1/\n"},
		{Flags{Listen: "unix:/run/s", To: "http://bücher.example", Auth: "[::1]:9"}, "unix:/run/s\n  * * / -> http://xn--bcher-kva.example/ (auth at [::1]:9)\n"},
		{Flags{Listen: "80", To: "ftp://a"}, "--to: the scheme"},
		{Flags{Listen: "", To: "a"}, "--listen: "},
		{Flags{Listen: "80", To: "a", AuthHeaders: []string{"X"}}, "add --auth"},
		{Flags{Listen: "80", To: "a", CA: "f", Insecure: true}, "remove one"},
	} {
		config, err := c.flags.Config()
		if err == nil && config.Outline() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %+v, %v", c.flags, config, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("a: &a [*a]\nlisteners: *a\nupstreams: {? [x] : y}"))
	place := regexp.MustCompile(`^f:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("f", data)
		if err != nil && !place.MatchString(err.Error()) {
			t.Errorf("no place in %q", err)
		} else if err == nil && c.Outline() == "" {
			t.Error("a config without listeners")
		}
	})
}

func TestBarePortsAreOnLoopback(t *testing.T) {
	for to, want := range map[string]string{"3000": "http://127.0.0.1:3000", ":3000/v1": "http://127.0.0.1:3000/v1"} {
		if c, err := (Flags{Listen: "8080", To: to}).Config(); err != nil || c.Upstreams[0].URL.String() != want {
			t.Errorf("%s: got %+v, %v", to, c, err)
		}
	}
	if _, err := (Flags{Listen: "8080", To: "3000", Admin: ":8080"}).Config(); err == nil {
		t.Error("the admin port may be the listener's")
	}
}
