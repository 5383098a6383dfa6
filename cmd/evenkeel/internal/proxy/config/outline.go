package config

import (
	"cmp"
	"fmt"
	"strings"
)

// Outline shows how the routes were understood, a line for each.
func (c *Config) Outline() string {
	targets := map[string]string{}
	for _, u := range c.Upstreams {
		targets[u.Name] = u.URL.Scheme + "://" + u.URL.Host + BasePath(u.URL)
	}
	var out strings.Builder
	for _, l := range c.Listeners {
		out.WriteString(l.Address.String())
		if l.HTTP3.On {
			out.WriteString(" (with HTTP/3)")
		}
		out.WriteByte('\n')
		for _, d := range l.Egress {
			fmt.Fprintf(&out, "  egress -> %s\n", d)
		}
		for _, r := range l.Routes {
			to := r.Path
			if r.Rewrite != nil {
				to = *r.Rewrite
			}
			fmt.Fprintf(&out, "  %s %s %s -> %s%s", cmp.Or(strings.Join(r.Methods, ","), "*"),
				cmp.Or(strings.Join(r.Hosts, ","), "*"), cmp.Or(r.Path, "/"), targets[r.Upstream], cmp.Or(to, "/"))
			if r.Callers.Identities != nil {
				fmt.Fprintf(&out, " (only for %s)", r.Callers.Identities)
			}
			if r.Auth != nil {
				fmt.Fprintf(&out, " (auth at %s)", r.Auth.URL.Host)
			}
			out.WriteByte('\n')
		}
	}
	return out.String()
}
