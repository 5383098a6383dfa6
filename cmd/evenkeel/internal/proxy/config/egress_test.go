package config

import "testing"

func TestMistakesInEgress(t *testing.T) {
	const listener = "listeners:\n- address: 1\n  egress:\n    allow:\n    - "
	for item, advice := range map[string]string{
		"api.example.com":    "there is no scheme",
		`"*"`:                "there is no scheme",
		"ftp://a.test":       "begin the URL with http:// or https://",
		"https://a.test/v1":  "remove the path",
		"http://10.0.0.0/8":  "one by one",
		"https://*":          "names below a domain",
		"https://api-*.test": "names below a domain",
		"https://a.test:*":   "each port in full",
		"http://*.0.0.1":     "no whole IP address",
		"http://*.10.0.0.1":  "no whole IP address",
		"https://u:p@a.test": "has a user name",
		"https://a.test\n  trusted_peers: 10.0.0.1": `remove "trusted_peers"`,
	} {
		wantMistake(t, listener+item, advice)
	}
	wantMistake(t, "listeners:\n- address: 1\n  egress: {}", `"allow" is missing`)
	wantMistake(t, "listeners:\n- address: 1\n  egres: {}", `did you mean "egress"?`)
}
