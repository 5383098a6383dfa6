package egress

import (
	"fmt"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestFind(t *testing.T) {
	c, err := config.Parse("f.yaml", []byte(`listeners: {address: 1, egress: {allow: [
 "https://API.example.com/", "https://*.example.org", "https://*.b.example.org", "https://a.example.org",
 "http://192.0.2.1:8080", "http://[2001:db8::1]"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	list := List[string]{}
	for _, d := range c.Listeners[0].Egress {
		list[d] = d.String()
	}
	for want, asked := range map[string]string{
		"https://api.example.com:443": "https://api.example.com https://Api.Example.com.:443 https://api.example.com:",
		"https://*.example.org:443":   "https://b.example.org https://x.a.example.org",
		"https://*.b.example.org:443": "https://x.b.example.org",
		"https://a.example.org:443":   "https://a.example.org",
		"http://192.0.2.1:8080":       "http://192.0.2.1:8080 http://[::ffff:192.0.2.1]:8080",
		"http://[2001:db8::1]:80":     "http://[2001:DB8:0::1]",
		"": `http://api.example.com http://api.example.com:443 https://api.example.com:444 https://api.example.com:65979
			https://api.example.com:0 https://api.example.com:https https://x.api.example.com https://api.example.com.test
			https://example.org https://.example.org https://badexample.org https://*.example.org https://a..example.org
			https://a.example.org.. https://[a.example.org] https://[::1%.example.org] https://a:1.example.org https://a%00.example.org
			http://192.0.2.1 http://192.0.513:8080 http://192.0.2.1.:8080 http://[2001:db8::1%25lo] https://
			https://` + strings.Repeat("a.", 130) + "example.org",
	} {
		for target := range strings.FieldsSeq(asked) {
			scheme, authority, _ := strings.Cut(target, "://")
			var got string
			if d, ok := config.DestinationOf(scheme, authority); ok {
				got, _ = list.Find(d)
			}
			if got != want {
				t.Errorf("%s is allowed by %q, want %q", target, got, want)
			}
		}
	}
}

func TestGuard(t *testing.T) {
	for want, addresses := range map[error]string{
		nil: "192.0.2.1 10.1.2.3 [2001:db8::1] [fd12::1] [64:ff9b::192.0.2.1]",
		ErrLocalAddress: `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 169.254.7.7 224.0.0.1 255.255.255.255 [::] [::1] [fe80::7] [fe80::7%lo]
			[::ffff:127.0.0.1] [::ffff:169.254.7.7] [::127.0.0.1] [64:ff9b::169.254.7.7] name.test`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if err := Guard("tcp", fmt.Sprint(address, ":443"), nil); err != want {
				t.Errorf("%s: got %v, want %v", address, err, want)
			}
		}
	}
}
