// Package sidecar runs `evenkeel proxy` as a process of the lab.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/footprint"
)

// [Folder] puts the stage's identity in these files.
const (
	CertFile = "cert.pem"
	KeyFile  = "key.pem"
)

// Folder makes a folder, for the length of the trial, with the stage's identity.
func Folder(s *lab.Stage) (string, error) {
	dir, err := os.MkdirTemp("", "evenkeel-lab-")
	if err != nil {
		return "", err
	}
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir, errors.Join(
		os.WriteFile(filepath.Join(dir, CertFile), s.Identity.Certificate, 0o600),
		os.WriteFile(filepath.Join(dir, KeyFile), s.Identity.Key, 0o600),
	)
}

// Setup is a proxy with one route. All else is at its default.
type Setup struct {
	// Host, if set, is listened on with mutual TLS, in place of cleartext on loopback.
	Host string
	// To is the upstream's URL, and Protocol that key's value, if any.
	To       string
	Protocol config.Protocol
	// HTTP3 is offered on Host, or else used where To offers it.
	HTTP3 bool
	// Auth, if set, is the cleartext URL of the route's auth service.
	Auth string
	// Profile names a file for a CPU profile of the whole trial.
	Profile string
}

func (c Setup) yaml() string {
	listen, protocol, dialsHTTP3 := "address: 0", config.Auto, c.HTTP3
	if c.Host != "" {
		listen = fmt.Sprintf("address: '%s:0', tls: {cert: %s, key: %s, client_ca: %[2]s}, http3: %[4]t", c.Host, CertFile, KeyFile, c.HTTP3)
		dialsHTTP3 = false
	}
	if c.Protocol != "" {
		protocol = c.Protocol
	}
	route := "upstream: next"
	if c.Auth != "" {
		route += fmt.Sprintf(", auth: {url: %q}", c.Auth)
	}
	return fmt.Sprintf("listeners: [{%s, routes: [{%s}]}]\n"+
		"upstreams: {next: {url: %q, protocol: %s, http3: %t, tls: {ca: %s, cert: %[6]s, key: %s}}}", listen, route, c.To, protocol, dialsHTTP3, CertFile, KeyFile)
}

type startMessage struct {
	Setup Setup
	Dir   string
}

// Start starts a proxy for the length of the trial, and returns its URL.
func Start(s *lab.Stage, at child.Place, c Setup) (*child.Process, string, error) {
	dir, err := Folder(s)
	if err != nil {
		return nil, "", err
	}
	p, err := role.Start(s.Context, at)
	if err != nil {
		return nil, "", err
	}
	s.Cleanup(func() {
		if c.Profile != "" && p.Send(true) == nil {
			_ = p.Receive(new(bool)) // The profile is whole, or the process is gone.
		}
		p.Stop()
	})
	if err := p.Send(startMessage{c, dir}); err != nil {
		return nil, "", err
	}
	var addr string
	if err := p.Receive(&addr); err != nil {
		return nil, "", err
	}
	if c.Host != "" {
		return p, "https://" + addr, nil
	}
	return p, "http://" + addr, nil
}

var role = child.NewRole("proxy", func(parent *child.Pipe) error {
	var o startMessage
	if err := parent.Receive(&o); err != nil {
		return err
	}
	c, err := config.Parse(filepath.Join(o.Dir, "proxy.yaml"), []byte(o.Setup.yaml()))
	if err != nil {
		return err
	}
	server, err := proxy.Start(c, proxy.Options{Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		return err
	}
	go footprint.Keep(context.Background()) // It runs for the life of the process.
	if o.Setup.Profile != "" {
		file, err := os.Create(o.Setup.Profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}
	if err := parent.Send(server.Addr(c.Listeners[0].Address).String()); err != nil {
		return err
	}
	if err := parent.Receive(new(bool)); err != nil {
		return err
	}
	pprof.StopCPUProfile()
	return parent.Send(true)
})
