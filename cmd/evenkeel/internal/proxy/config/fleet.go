package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/kube"
)

// Affinity says what sends requests to one address. One field at most is set.
type Affinity struct {
	Cookie string
	Header string // It is canonical.
	Client bool
}

func (a *Affinity) decode(n node) {
	const choices = "write `client`, `{cookie: NAME}` or `{header: NAME}`"
	if n.Kind == yaml.ScalarNode {
		a.Client = strings.EqualFold(strings.TrimSpace(n.Value), "client")
		if !a.Client {
			n.failf("%q is no kind of affinity; %s", truncate(n.Value), choices)
		}
		return
	}
	before := len(n.d.errs)
	n.fields(
		optional("cookie", value(&a.Cookie, parseToken)),
		optional("header", value(&a.Header, parseAffinityHeader)),
		optional("client", value(&a.Client, parseBool)),
	)
	kinds := slices.DeleteFunc([]bool{a.Cookie != "", a.Header != "", a.Client}, func(set bool) bool { return !set })
	if len(kinds) != 1 && len(n.d.errs) == before {
		n.failf("give exactly one kind; %s", choices)
	}
}

func parseToken(s string) (string, error) {
	if !httpguts.ValidHeaderFieldName(s) || strings.ContainsAny(s, "*$") {
		return "", fmt.Errorf("%q is not a name; give it alone and in full, such as sid or X-User-Id", truncate(s))
	}
	return s, nil
}

func parseAffinityHeader(s string) (string, error) {
	name, err := parseToken(s)
	name = http.CanonicalHeaderKey(name)
	if slices.Contains(reserved, name) {
		return "", fmt.Errorf("%s belongs to the connection; choose a header that tells callers apart", name)
	}
	return name, err
}

// Kubernetes is a Service whose endpoints are an upstream's addresses. The zero
// value is none.
type Kubernetes struct {
	kube.Service
	Zone string // Endpoints in it are preferred, unless it is empty.
}

func decodeKubernetes(n node, u *Upstream) {
	s := &u.Kubernetes.Service
	checked := func(target *string) func(node) {
		return value(target, func(text string) (string, error) {
			*target = text
			defer func() { *target = "" }()
			return text, kube.Service{Name: cmp.Or(s.Name, "any"), Namespace: s.Namespace, Port: s.Port}.Validate()
		})
	}
	n.fields(
		required("service", checked(&s.Name)),
		optional("namespace", checked(&s.Namespace)),
		optional("port", checked(&s.Port)),
	)
	if u.Addresses != nil {
		n.failf("the Service gives the addresses; remove `addresses`, or this key")
	}
}

// UsesKubernetes reports whether any upstream follows a Service.
func (c *Config) UsesKubernetes() bool {
	return slices.ContainsFunc(c.Upstreams, func(u Upstream) bool { return u.Kubernetes.Name != "" })
}

// decodeZone reads the proxy's own zone. Kubernetes names its zones itself.
func (c *Config) decodeZone(n node) {
	if c.Zones == nil && c.UsesKubernetes() {
		value(&c.Zone, parseName)(n)
	} else {
		value(&c.Zone, oneOf("zone", slices.Sorted(maps.Keys(c.Zones))))(n)
	}
	for i := range c.Upstreams {
		if k := &c.Upstreams[i].Kubernetes; k.Name != "" {
			k.Zone = c.Zone
		}
	}
}
