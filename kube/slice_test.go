package kube

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"net/netip"
	"strings"
	"testing"
)

func parse(t *testing.T, objects ...string) map[string]*slice {
	all := map[string]*slice{}
	for i, object := range objects {
		s := &slice{AddressType: "IPv4"}
		if err := json.Unmarshal([]byte(object), s); err != nil {
			t.Fatal(err)
		}
		all[fmt.Sprint(i)] = s
	}
	return all
}

func TestJoin(t *testing.T) {
	// with gives a slice with one port, and an endpoint with each of the conditions.
	with := func(conditions ...string) string {
		for i, c := range conditions {
			conditions[i] = fmt.Sprintf(`{"addresses":["10.0.0.%d"],"conditions":{%s}}`, i+1, c)
		}
		return `{"ports":[{"port":80}],"endpoints":[` + strings.Join(conditions, ",") + `]}`
	}
	at := func(ip, ports string) string {
		return `{"ports":[` + ports + `],"endpoints":[{"addresses":["` + ip + `"]}]}`
	}
	const (
		draining = `"ready":false,"serving":true,"terminating":true`
		stopping = `"ready":false,"serving":false,"terminating":true`
		starting = `"ready":false,"serving":false,"terminating":false`
		two      = `{"name":"http","port":8080},{"name":"admin","port":9090,"protocol":"TCP"}`
	)
	for name, c := range map[string]struct {
		slices     []string
		port, want string
	}{
		"nil conditions":     {[]string{with(``, `"ready":null`, `"ready":true`, `"ready":false`)}, "", "10.0.0.1:80 10.0.0.2:80 10.0.0.3:80"},
		"ready first":        {[]string{with(draining, ``, starting)}, "", "10.0.0.2:80"},
		"ready elsewhere":    {[]string{with(draining), at("10.0.0.9", `{"port":80}`)}, "", "10.0.0.9:80"},
		"none ready":         {[]string{with(draining, stopping, starting, `"ready":false,"terminating":true`)}, "", "10.0.0.1:80 10.0.0.4:80"},
		"none serving":       {[]string{with(stopping, starting, `"ready":false`)}, "", "none of its endpoints is ready"},
		"duplicates":         {[]string{with(``, starting), with(starting, ``), with(``)}, "", "10.0.0.1:80 10.0.0.2:80"},
		"numbers differ":     {[]string{at("10.0.0.1", two), at("10.0.0.2", `{"name":"http","port":8081}`), at("10.0.0.3", `{"name":"x","port":1}`)}, "http", "10.0.0.1:8080 10.0.0.2:8081"},
		"by number":          {[]string{at("10.0.0.1", two)}, "9090", "10.0.0.1:9090"},
		"no ports listed":    {[]string{at("10.0.0.1", ``), at("10.0.0.2", `{"name":"","port":null}`)}, "81", "10.0.0.1:81 10.0.0.2:81"},
		"the only TCP port":  {[]string{at("10.0.0.1", `{"name":"dns","port":53,"protocol":"UDP"},{"name":"http","port":80}`)}, "", "10.0.0.1:80"},
		"which port":         {[]string{at("10.0.0.1", two)}, "", "a port must be named; its pods have admin (9090), http (8080)"},
		"the Service's port": {[]string{at("10.0.0.1", two), at("10.0.0.2", two)}, "80", `it has no port "80"; its pods have admin (9090), http (8080)`},
		"a placeholder":      {[]string{`{"ports":null,"endpoints":null}`}, "http", "it has no endpoints with an IP address"},
		"odd addresses": {[]string{
			`{"ports":[{"port":80}],"endpoints":[{"addresses":["10.0.0.1","10.0.0.2"]},{"addresses":[]},{"addresses":["x"]}]}`,
			`{"addressType":"IPv6","ports":[{"port":80}],"endpoints":[{"addresses":["fd00::1"]}]}`,
			`{"addressType":"FQDN","ports":[{"port":80}],"endpoints":[{"addresses":["10.0.0.3"]}]}`,
		}, "", "10.0.0.1:80 [fd00::1]:80"},
	} {
		a := join(parse(t, c.slices...), c.port, maphash.MakeSeed())
		got := sorted(a.addrs)
		if a.err != nil {
			got += a.err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachWatchStartsAtAnEndpointOfItsOwn(t *testing.T) {
	all := parse(t, `{"ports":[{"port":80}],"endpoints":[{"addresses":["10.0.0.1"]},{"addresses":["10.0.0.2"]},{"addresses":["10.0.0.3"]}]}`)
	firsts := map[netip.AddrPort]bool{}
	for range 100 {
		seed := maphash.MakeSeed()
		first := join(all, "", seed).addrs[0]
		firsts[first] = true
		if again := join(all, "", seed).addrs[0]; again != first {
			t.Fatalf("one seed gave %v and %v", first, again)
		}
	}
	if len(firsts) != 3 {
		t.Errorf("only %v ever came first", firsts)
	}
}
