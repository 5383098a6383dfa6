package config

import (
	"errors"
	"strings"
)

// Flags are the settings of a proxy with one listener and one upstream.
type Flags struct {
	Listen, To  string
	CA          string
	Insecure    bool
	HTTP3       string
	Auth        string
	AuthHeaders []string
	Admin       string
}

// Config checks the flags and returns what they amount to. CA and Insecure
// apply to the upstream and to the auth service.
func (f Flags) Config() (*Config, error) {
	const name = "default"
	var errs []error
	c := &Config{DrainTimeout: defaultDrainTimeout}
	u := NewUpstream(name)
	r := Route{Name: name, Upstream: name, Admission: true}
	var l Listener

	l.Address = flag(&errs, "--listen", f.Listen, parseAddress)
	u.URL = flag(&errs, "--to", f.To, parseBaseURL)
	if f.HTTP3 != "" {
		u.HTTP3 = flag(&errs, "--http3", f.HTTP3, http3For(u.URL))
	}
	if f.Admin != "" {
		c.Admin = flag(&errs, "--admin", f.Admin, parseAddress)
		if c.Admin == l.Address && !strings.HasSuffix(c.Admin.Addr, ":0") && errs == nil {
			errs = append(errs, errors.New("--admin is the same as --listen; choose another address"))
		}
	}
	if f.CA != "" || f.Insecure {
		u.TLS = &TLS{CA: f.CA, Insecure: f.Insecure, place: Place{Source: "--ca"}}
	}
	if f.CA != "" && f.Insecure {
		errs = append(errs, errors.New("--ca would not be used with --insecure; remove one"))
	}
	if f.Auth != "" {
		r.Auth = &Auth{URL: flag(&errs, "--auth", f.Auth, parseURL), Timeout: defaultAuthTimeout, TLS: u.TLS}
		for _, header := range f.AuthHeaders {
			r.Auth.Headers = append(r.Auth.Headers, flag(&errs, "--auth-header", header, parseAuthHeader))
		}
	} else if len(f.AuthHeaders) > 0 {
		errs = append(errs, errors.New("--auth-header names a header of the auth service's reply; add --auth URL"))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	c.binds = []bind{{l.Address, Place{Source: "--listen"}}}
	if f.Admin != "" {
		c.binds = append(c.binds, bind{c.Admin, Place{Source: "--admin"}})
	}
	l.Routes = []Route{r}
	c.Listeners, c.Upstreams = []Listener{l}, []Upstream{u}
	return c, nil
}

func flag[T any](errs *[]error, name, text string, parse func(string) (T, error)) T {
	v, err := parse(strings.TrimSpace(text))
	if err != nil {
		*errs = append(*errs, Place{Source: name}.errorf("%w", err))
	}
	return v
}
