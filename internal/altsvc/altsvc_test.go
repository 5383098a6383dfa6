package altsvc

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

// In these tables a newline separates the lines of a header.
var valid = map[string]Offer{
	`h3=":443"`:                                 {"", "443", defaultAge},
	`h3=":0443"; ma=60`:                         {"", "443", time.Minute},
	`h3=":443";MA="60";persist=1;`:              {"", "443", time.Minute},
	`h3="Alt.Example:8443"`:                     {"alt.example", "8443", defaultAge},
	`h3="[2001:DB8::1]:1"`:                      {"2001:db8::1", "1", defaultAge},
	`h%33="\:44\3"`:                             {"", "443", defaultAge},
	`h3-29=":1"; ma=5, h3=":2", h3=":3"`:        {"", "2", defaultAge},
	`quic=":1"; v="46,43;\"", h3=":2"`:          {"", "2", defaultAge},
	"h2=\":1\"\n , ,h3=\":2\"\t; ma=1 ,":        {"", "2", time.Second},
	`h3=":0", h3=":1"; ma=0, h3=":2"`:           {"", "2", defaultAge},
	`h3=":443"; ma=999999999999999999999999999`: {"", "443", longestAge * time.Second},

	`clear`:                 {},
	"h3=\":443\"\nclear":    {},
	`clear, h3=":443"`:      {},
	`clear=":443"`:          {},
	`h2=":443"`:             {},
	`H3=":443"`:             {},
	`h3=":443"; ma=0`:       {},
	`h3=":65536"`:           {},
	`h3="example:"`:         {},
	`h3="a/b:443"`:          {},
	`h3="u@h:443"`:          {},
	`h3="::1:443"`:          {},
	`h3="[127.0.0.1]:443"`:  {},
	`h3="[fe80::1%lo]:443"`: {},
	"h3=\"\u212a:443\"":     {},
}

var malformed = []string{
	``, ` , `, `h3`, `h3=`, `h3=:443`, `h3=":443`, `h3=":443\`, `h3="443"`, `h3=":x"`, `h3=":-1"`, `=":443"`,
	`h3 = ":443"`, `h3=":443" ma=1`, `h3=":443"; ma`, `h3=":443"; ma=`, `h3=":443"; ma=""`, `h3=":443"; ma=-1`,
	`h3=":443"; ma=1.5`, `h3=":443", nonsense`, "h3=\":443\"\n?", "h3=\"\x00:443\"", `Clear`, `clear; ma=1`,
	`h3=":443"; x="` + strings.Repeat("y", sizeLimit) + `"`,
	strings.Repeat("h3=\":443\"\n", sizeLimit/8),
}

func TestValidHeaders(t *testing.T) {
	for header, want := range valid {
		if got, ok := Parse(strings.Split(header, "\n")); !ok || got != want {
			t.Errorf("%q: got %v, %t; want %v", header, got, ok, want)
		}
	}
}

func TestMalformedHeadersSayNothing(t *testing.T) {
	for _, header := range malformed {
		if got, ok := Parse(strings.Split(header, "\n")); ok || got != (Offer{}) {
			t.Errorf("%.60q: got %v, %t", header, got, ok)
		}
	}
}

// An offer must be fit to dial, and must survive being written out again.
func FuzzParse(f *testing.F) {
	for header := range valid {
		f.Add(header)
	}
	for _, header := range malformed {
		f.Add(header[:min(len(header), 100)])
	}
	f.Fuzz(func(t *testing.T, header string) {
		offer, ok := Parse(strings.Split(header, "\n"))
		if offer == (Offer{}) {
			return
		}
		port, err := strconv.ParseUint(offer.Port, 10, 16)
		if !ok || err != nil || port == 0 || offer.MaxAge <= 0 || strings.ContainsAny(offer.Host, "/@[]% \x00") {
			t.Fatalf("got %#v, %t", offer, ok)
		}
		line := fmt.Sprintf("h3=%q; ma=%d", net.JoinHostPort(offer.Host, offer.Port), offer.MaxAge/time.Second)
		if again, _ := Parse([]string{line}); again != offer {
			t.Fatalf("%v came back as %v", offer, again)
		}
	})
}
