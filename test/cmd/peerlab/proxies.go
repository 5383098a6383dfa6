package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/sidecar"
)

// A peerProxy is another project's proxy, tuned for the work: one worker, no
// access log, a large keep-alive pool without a request limit, TLS sessions
// resumed, the server's certificate verified, and replies streamed, never
// spooled to a file. Buffers of 64 KiB were the cheapest in proxy-bulk, and cost
// nothing in proxy-cost. Evenkeel does not tell the server of a caller on loopback,
// so neither do nginx and HAProxy.
type peerProxy struct {
	program string
	args    []string
	config  string
}

var peerProxies = map[string]peerProxy{
	"nginx": {"nginx", []string{"-p", "{dir}", "-c", "{config}", "-e", "stderr"}, `
daemon off;
master_process off;
pid {dir}/pid;
error_log stderr crit;
worker_rlimit_nofile 20000;
events { worker_connections 16384; }
http {
	access_log off;
	client_body_temp_path {dir}/body;
	proxy_temp_path {dir}/proxy;
	fastcgi_temp_path {dir}/fastcgi;
	uwsgi_temp_path {dir}/uwsgi;
	scgi_temp_path {dir}/scgi;
	keepalive_requests 100000000;
	keepalive_timeout 10m;
	upstream origin {
		server {origin} max_fails=0;
		keepalive 1000;
		keepalive_requests 100000000;
	}
	server {
		listen {addr} backlog=4096;
		location / {
			proxy_pass https://origin;
			proxy_http_version 1.1;
			proxy_buffering off;
			proxy_buffer_size 64k;
			proxy_buffers 4 64k;
			proxy_set_header Connection "";
			proxy_ssl_protocols TLSv1.3;
			proxy_ssl_session_reuse on;
			proxy_ssl_verify on;
			proxy_ssl_name localhost;
			proxy_ssl_trusted_certificate {cert};
		}
	}
}
`},
	"haproxy": {"haproxy", []string{"-db", "-f", "{config}"}, `
global
	maxconn 12000
	no strict-limits
	tune.bufsize 65536
	nbthread 1
defaults
	mode http
	timeout connect 5s
	timeout client 10m
	timeout server 60s
listen proxy
	bind {addr}
	http-reuse always
	server origin {origin} ssl verify required ca-file {cert} pool-max-conn -1 pool-purge-delay 60s
`},
	"caddy": {"caddy", []string{"run", "--adapter", "caddyfile", "--config", "{config}"}, `
{
	admin off
	auto_https off
	persist_config off
	log {
		output discard
	}
}
http://{addr} {
	bind 127.0.0.1
	reverse_proxy https://{origin} {
		transport http {
			tls_trust_pool file {cert}
			versions 1.1
			compression off
			keepalive_idle_conns 1000
			keepalive_idle_conns_per_host 1000
		}
	}
}
`},
}

func (p peerProxy) find() (path string, err error) {
	for _, name := range []string{p.program, "/usr/sbin/" + p.program} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w: %s is not on PATH; install it, or leave it out with --contenders", lab.ErrSkip, p.program)
}

// startProxy starts the contender's proxy, and returns its URL.
func startProxy(s *lab.Stage, at child.Place, c lab.Contender, originURL string) (*child.Process, string, error) {
	peer, ok := peerProxies[c.Name]
	if !ok {
		at.Build = c.Build
		return sidecar.Start(s, at, sidecar.Setup{To: originURL, Profile: s.ProfilePath(c.Name + "-proxy")})
	}
	path, err := peer.find()
	if err != nil {
		return nil, "", err
	}
	dir, err := sidecar.Folder(s)
	if err != nil {
		return nil, "", err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	addr, file := free.Addr().String(), filepath.Join(dir, "config")
	free.Close()
	words := strings.NewReplacer("{dir}", dir, "{config}", file, "{addr}", addr,
		"{origin}", strings.TrimPrefix(originURL, "https://"), "{cert}", filepath.Join(dir, sidecar.CertFile))
	if err := os.WriteFile(file, []byte(words.Replace(peer.config)), 0o600); err != nil {
		return nil, "", err
	}
	cmd := exec.Command(path)
	for _, arg := range peer.args {
		cmd.Args = append(cmd.Args, words.Replace(arg))
	}
	// Caddy keeps its state in these directories.
	cmd.Env = append(os.Environ(), "XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir)
	p, err := s.StartProgram(at, cmd)
	if err != nil {
		return nil, "", err
	}
	return p, "http://" + addr, p.Explain(awaitPort(addr))
}

func awaitPort(addr string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			return conn.Close()
		} else if time.Now().After(deadline) {
			return err
		}
	}
}
