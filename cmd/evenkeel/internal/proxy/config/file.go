package config

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// Parse is [File.Read] for the content of a file. Paths are relative to its folder.
func Parse(file string, data []byte) (*Config, error) {
	root, err := document(file, data)
	if err != nil {
		return nil, err
	}
	d := &decoder{file: file, dir: filepath.Dir(file)}
	c := &Config{DrainTimeout: defaultDrainTimeout}
	var upstreams []string
	bound := map[Address]int{}
	node{Node: root, d: d, line: root.Line}.fields(
		optional("version", value(new(int), parseVersion)),
		optional("upstreams", func(n node) {
			n.entries(func(name string, n node) {
				if _, err := parseName(name); err != nil {
					n.failf("%w", err)
				}
				upstreams = append(upstreams, name)
				c.Upstreams = append(c.Upstreams, decodeUpstream(name, n))
			})
		}),
		required("listeners", func(n node) {
			n.items(func(n node) { c.Listeners = append(c.Listeners, decodeListener(n, upstreams, bound)) })
		}),
		optional("admin", address(&c.Admin, bound)),
		optional("access_log", func(n node) {
			c.accessLogAt = n.place()
			value(&c.AccessLog, d.logTarget)(n)
		}),
		optional("access_log_headers", func(n node) {
			list(&c.LoggedHeaders, parseMatchedName)(n)
			if c.AccessLog == "" {
				n.failf("there is no access log; add access_log, or remove this key")
			}
		}),
		optional("otlp", func(n node) {
			c.OTLP = &OTLP{Sample: 1}
			n.fields(
				required("url", value(&c.OTLP.URL, parseBaseURL)),
				optional("sample", value(&c.OTLP.Sample, parseShare)),
			)
		}),
		optional("statsd", decodeStatsD(&c.StatsD)),
		optional("drain_timeout", value(&c.DrainTimeout, parseDuration)),
		optional("drain_delay", value(&c.DrainDelay, parseDelay)),
		optional("watch", value(&c.Watch, parseBool)),
		optional("zones", func(n node) {
			c.Zones = map[string][]netip.Prefix{}
			n.entries(func(name string, n node) {
				var networks []netip.Prefix
				list(&networks, parseNetwork)(n)
				c.Zones[name] = networks
			})
		}),
		optional("zone", c.decodeZone),
	)
	if len(d.errs) > 0 {
		return nil, errors.Join(d.errs...)
	}
	for address, line := range bound {
		c.binds = append(c.binds, bind{address, Place{file, line}})
	}
	slices.SortFunc(c.binds, func(a, b bind) int { return cmp.Or(a.place.Line-b.place.Line, cmp.Compare(a.Addr, b.Addr)) })
	return c, nil
}

func (d *decoder) path(s string) (string, error) {
	if filepath.IsAbs(s) {
		return s, nil
	}
	return filepath.Join(d.dir, s), nil
}

func (d *decoder) logTarget(s string) (string, error) {
	if lower := strings.ToLower(s); lower == "stdout" || lower == "stderr" {
		return lower, nil
	}
	if on, err := parseBool(s); err == nil && !on {
		return "", nil
	} else if err == nil {
		return "", errors.New("say where it goes: stdout, stderr or the path of a file")
	}
	return d.path(s)
}

// address decodes a place to listen at. bound holds the lines of the others.
func address(target *Address, bound map[Address]int) func(node) {
	return func(n node) {
		value(target, parseAddress)(n)
		if target.Network == "unix" {
			target.Addr, _ = n.d.path(target.Addr)
		}
		if line, ok := bound[*target]; ok && target.Addr != "" {
			n.failf("%s is already used on line %d; choose another", target, line)
		}
		bound[*target] = n.line
	}
}

func decodeListener(n node, upstreams []string, bound map[Address]int) Listener {
	var l Listener
	n.fields(
		required("address", address(&l.Address, bound)),
		optional("tls", func(n node) { l.TLS = decodeServerTLS(n) }),
		optional("http3", func(n node) {
			value(&l.HTTP3.On, parseBool)(n)
			if l.HTTP3.On && l.Address.Network == "unix" {
				n.failf("HTTP/3 needs a UDP port; give the listener a host and port, or remove this key")
			} else if l.HTTP3.On && l.TLS == nil {
				n.failf("HTTP/3 needs TLS; give the listener tls with a cert and key, or remove this key")
			}
		}),
		optional("http3_advertised_port", value(&l.HTTP3.AdvertisedPort, between(1, math.MaxUint16))),
		optional("trusted_peers", func(n node) {
			n.items(func(n node) {
				if strings.EqualFold(n.Value, "unix") {
					l.Trusted.Unix = true
				} else {
					list(&l.Trusted.Networks, parseNetwork)(n)
				}
			})
		}),
		optional("egress", decodeEgress(n, &l.Egress)),
		optional("request_headers", edits(&l.Edits.Request)),
		optional("response_headers", edits(&l.Edits.Response)),
		requiredIf(!n.has("egress"), "routes", func(n node) { l.Routes = decodeRoutes(n, upstreams, l.Edits) }),
	)
	checkCallers(n, l)
	return l
}

func decodeRoutes(n node, upstreams []string, defaults Edits) (routes []Route) {
	var nodes []node
	claimed, atFirst := map[[3]string]int{}, len(n.d.errs)
	n.items(func(n node) {
		before := len(n.d.errs)
		r := decodeRoute(n, upstreams, defaults)
		if len(n.d.errs) == before {
			checkAction(n, &r)
			checkDuplicate(n, r, claimed)
		}
		routes, nodes = append(routes, r), append(nodes, n)
	})
	if len(n.d.errs) == atFirst {
		checkBypasses(routes, nodes)
	}
	return routes
}

// checkDuplicate refuses a route that matches some request exactly as well as another.
func checkDuplicate(n node, r Route, claimed map[[3]string]int) {
	orAny := func(s []string) []string {
		if s == nil {
			return []string{""}
		}
		return slices.Compact(slices.Sorted(slices.Values(s)))
	}
	if len(r.Hosts)*len(r.Methods)+len(claimed) > maxNodes {
		n.failf("the listener has over %d pairs of host and method; use fewer", maxNodes)
		return
	}
	shape, methods := r.Pattern(), orAny(r.Methods)
	for _, host := range orAny(r.Hosts) {
		for _, method := range methods {
			key := [3]string{host, shape, method}
			if line, ok := claimed[key]; ok {
				n.failf("the route on line %d matches the same requests; change the hosts, path, methods or headers of one", line)
				return
			}
			claimed[key] = n.line
		}
	}
}

func decodeRoute(n node, upstreams []string, defaults Edits) Route {
	r := Route{Admission: true, Edits: defaults}
	n.fields(slices.Concat(matchFields(&r), actionFields(&r, upstreams), []field{
		optional("request_headers", edits(&r.Edits.Request)),
		optional("response_headers", edits(&r.Edits.Response)),
		optional("preserve_host", value(&r.PreserveHost, parseBool)),
		optional("admission", value(&r.Admission, parseBool)),
		optional("allow_callers", r.Callers.decode),
		optional("auth", func(n node) {
			if strings.EqualFold(n.Value, "none") {
				r.NoAuth = true
				return
			}
			if n.Value != "" {
				n.failf("write {url: ...} for an auth service, or none")
				return
			}
			r.Auth = &Auth{Timeout: defaultAuthTimeout}
			n.fields(
				required("url", value(&r.Auth.URL, parseURL)),
				optional("headers", list(&r.Auth.Headers, parseAuthHeader)),
				optional("timeout", value(&r.Auth.Timeout, parseDuration)),
				optional("tls", func(n node) { r.Auth.TLS = decodeClientTLS(n, r.Auth.URL) }),
			)
		}),
	}, policyFields(&r.Policy))...)
	return r
}

// NewUpstream returns an upstream that has only the defaults.
func NewUpstream(name string) Upstream {
	return Upstream{Name: name, Protocol: Auto, HTTP3: HTTP3Off, ConnectTimeout: defaultConnectTimeout, BodyIdleTimeout: None, MaxPending: defaultMaxPending}
}

func decodeUpstream(name string, n node) Upstream {
	u := NewUpstream(name)
	n.fields(append([]field{
		required("url", value(&u.URL, parseBaseURL)),
		optional("addresses", list(&u.Addresses, n.d.upstreamAddress)),
		optional("kubernetes", func(n node) { decodeKubernetes(n, &u) }),
		optional("affinity", u.Affinity.decode),
		optional("send_deadline", value(&u.SendDeadline, parseBool)),
		optional("tls", func(n node) { u.TLS = decodeClientTLS(n, u.URL) }),
		optional("protocol", value(&u.Protocol, parseProtocol)),
		optional("http3", value(&u.HTTP3, http3ForUpstream(&u))),
		optional("health", func(n node) {
			u.Health = Health{Interval: defaultHealthInterval, Timeout: defaultHealthTimeout}
			n.fields(
				required("path", value(&u.Health.Path, parseTarget)),
				optional("interval", value(&u.Health.Interval, parseDuration)),
				optional("timeout", value(&u.Health.Timeout, parseDuration)),
			)
		}),
		optional("connect_timeout", value(&u.ConnectTimeout, parseDuration)),
		optional("body_idle_timeout", func(n node) {
			u.BodyIdleGiven = true
			value(&u.BodyIdleTimeout, parseTimeout)(n)
		}),
		optional("max_pending", value(&u.MaxPending, parseCount)),
	}, policyFields(&u.Policy)...)...)
	for i, a := range u.Addresses {
		if a.Port == 0 && u.URL != nil {
			u.Addresses[i].Port = Endpoint(u.URL).Port
		}
	}
	return u
}

func decodeClientTLS(n node, to *url.URL) *TLS {
	t := &TLS{place: n.place()}
	n.fields(
		optional("ca", value(&t.CA, n.d.path)),
		optional("cert", value(&t.Cert, n.d.path)),
		optional("key", value(&t.Key, n.d.path)),
		optional("server_name", t.decodeServerName),
		optional("insecure", value(&t.Insecure, parseBool)),
	)
	switch {
	case to != nil && to.Scheme != "https":
		n.failf("the url is not https, so nothing would be encrypted; change it, or remove tls")
	case (t.Cert == "") != (t.Key == ""):
		n.failf("cert and key go together; give both")
	case t.Insecure && t.ServerURI != "":
		n.failf("with insecure, the URI in server_name would not be checked; remove one")
	case t.Insecure && t.CA != "":
		n.failf("with insecure, ca would not be used; remove one")
	}
	return t
}

func policyFields(p *Policy) []field {
	return []field{
		optional("timeout", value(&p.Timeout, parseTimeout)),
		optional("attempt_timeout", value(&p.AttemptTimeout, parseTimeout)),
		optional("retries", value(&p.Retries, pointer(between(0, 10)))),
		optional("rate_limit", func(n node) {
			n.fields(
				required("per_second", value(&p.RateLimit.PerSecond, parseRate)),
				optional("burst", value(&p.RateLimit.Burst, parseCount)),
				optional("per", func(n node) { decodePer(n, &p.RateLimit) }),
			)
			p.RateLimit.Burst = cmp.Or(p.RateLimit.Burst, int(math.Ceil(p.RateLimit.PerSecond)))
		}),
		optional("breaker", func(n node) {
			p.Breaker = Breaker{defaultFailures, defaultCooldown}
			n.fields(
				optional("failures", value(&p.Breaker.Failures, parseCount)),
				optional("cooldown", value(&p.Breaker.Cooldown, parseDuration)),
			)
		}),
	}
}
