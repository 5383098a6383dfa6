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
			fmt.Fprintf(&out, "  %s %s %s -> %s", cmp.Or(strings.Join(r.Methods, ","), "*"),
				cmp.Or(strings.Join(r.Hosts, ","), "*"), r.describeMatch(), r.describeAction(targets))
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

// DescribeRequests says in short which requests a route takes.
func (r *Route) DescribeRequests() string {
	return strings.Join(strings.Fields(strings.Join(r.Methods, ",")+" "+strings.Join(r.Hosts, ",")+" "+r.describeMatch()), " ")
}

func (r *Route) describeMatch() string {
	match := cmp.Or(r.Path, "/")
	if r.Regex != nil {
		match = "~ " + r.Regex.Written
	} else if r.Exact {
		match = "= " + match
	}
	for _, header := range r.MatchHeaders {
		match += " [" + header.Name + "]" // The value may be a secret.
	}
	return match
}

// describeAction takes the URL of each upstream.
func (r *Route) describeAction(targets map[string]string) string {
	path := cmp.Or(*cmp.Or(r.Rewrite, &r.Path), "/")
	switch {
	case r.Redirect != nil:
		return fmt.Sprintf("redirect %d to %s", r.Redirect.Status, r.Redirect.To)
	case r.Respond != nil:
		return fmt.Sprintf("respond %d", r.Respond.Status)
	case r.Split == nil:
		return targets[r.Upstream] + path
	}
	var shares []string
	for _, share := range r.Split {
		shares = append(shares, fmt.Sprintf("%s%s (weight %d)", targets[share.Upstream], path, share.Weight))
	}
	return strings.Join(shares, ", ")
}
