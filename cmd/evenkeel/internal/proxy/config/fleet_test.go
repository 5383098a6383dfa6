package config

import (
	"strings"
	"testing"
)

func withUpstreamKeys(keys string) (*Config, error) {
	return Parse("f.yaml", []byte("listeners: [{address: 1, routes: [{upstream: a}]}]\nupstreams:\n  a:\n    url: http://a\n    "+keys))
}

func TestFleetKeys(t *testing.T) {
	c, err := withUpstreamKeys("kubernetes: {service: orders, namespace: shop, port: 8080}\n    affinity: {header: x-user}\nzone: eu-1a")
	if err != nil {
		t.Fatal(err)
	}
	if u := c.Upstreams[0]; u.Kubernetes.Name+u.Kubernetes.Namespace+u.Kubernetes.Port+u.Kubernetes.Zone != "ordersshop8080eu-1a" || u.Affinity != (Affinity{Header: "X-User"}) {
		t.Errorf("got %+v", u)
	}
	for keys, want := range map[string]string{
		"affinity: cookie":                             "write `client`, `{cookie: NAME}`",
		"affinity: {}":                                 "exactly one",
		"affinity: {cookie: a, client: true}":          "exactly one",
		"affinity: {cookie: $cookie_sid}":              "is not a name",
		"affinity: {header: host}":                     "belongs to the connection",
		"kubernetes: {namespace: shop}":                `"service" is missing`,
		"kubernetes: {service: orders.shop}":           "service: ",
		"kubernetes: {service: a, namespace: a/b}":     "namespace: ",
		"kubernetes: {service: a}\n    addresses: [b]": "remove `addresses`",
		"attempt_timeout: 5":                           "has no unit",
	} {
		if _, err := withUpstreamKeys(keys); err == nil || !strings.HasPrefix(err.Error(), "f.yaml:5: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
