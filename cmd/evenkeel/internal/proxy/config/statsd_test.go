package config

import "testing"

func TestStatsDAddress(t *testing.T) {
	const start = "listeners: {address: 1, egress: {allow: 'https://a.test'}}\nstatsd:\n  address: "
	for text, want := range map[string]Address{
		"9125":                   {"udp", "127.0.0.1:9125"},
		"agent":                  {"udp", "agent:8125"},
		"udp://agent:1":          {"udp", "agent:1"},
		"'2001:db8::1'":          {"udp", "[2001:db8::1]:8125"},
		"unix:///run/dsd.socket": {"unixgram", "/run/dsd.socket"},
	} {
		if got := mustParse(t, start+text).StatsD; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	for _, text := range []string{"tcp://agent:8125", "http://agent", "agent:0", "70000"} {
		wantMistake(t, start+text, "write host:port")
	}
}
