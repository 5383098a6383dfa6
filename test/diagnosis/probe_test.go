package diagnosis

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/probe"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

type starter func(*testing.T) *peer.Server

func nginx(directives string) starter {
	return func(t *testing.T) *peer.Server {
		return peer.Nginx(t, peer.Loopback, "server { listen {addr} ssl http2; "+directives+" return 200 ok; }")
	}
}

func haproxy(global, bind, listen string) starter {
	return func(t *testing.T) *peer.Server {
		// Replies come from a backend: those that HAProxy makes itself ignore
		// some of its connection options.
		l := peer.Loopback.Listen(t)
		backend := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
		go func() { _ = backend.Serve(l) }()
		t.Cleanup(func() { backend.Close() })
		return peer.HAProxy(t, peer.Loopback, global,
			"bind {addr} ssl crt {bundle} alpn h2,http/1.1 "+bind+"\n"+listen+"\nserver go "+l.Addr().String())
	}
}

func goServer(setUp func(*http.Server)) starter {
	return func(t *testing.T) *peer.Server {
		l, cert := peer.Loopback.Listen(t), peer.NewCert(t)
		s := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ErrorLog: log.New(io.Discard, "", 0)}
		if setUp != nil {
			setUp(s)
		}
		go func() { _ = s.ServeTLS(l, cert.CertFile, cert.KeyFile) }()
		t.Cleanup(func() { s.Close() })
		return &peer.Server{Addr: l.Addr().String(), Cert: cert}
	}
}

func (c command) testProbeFindings(t *testing.T) {
	// As installed, both grant an upload window of 64 KiB.
	const nginxWide, haproxyWide = "http2_body_preread_size 1m;", "tune.h2.initial-window-size 1048576"
	const idle, brieflyIdle = "--idle", "--idle-limit=200ms"
	for name, s := range map[string]struct {
		start          starter
		flag, findings string
	}{
		"nginx healthy":      {nginx(nginxWide), brieflyIdle, ""},
		"nginx TLS 1.3":      {nginx(nginxWide + "ssl_protocols TLSv1.3; keepalive_timeout 75s 70s;"), "", ""},
		"nginx as installed": {nginx(""), "", "small-upload-window"},
		"nginx closing":      {nginx(nginxWide + "keepalive_timeout 0;"), "", "no-keep-alive"},
		"nginx one request":  {nginx(nginxWide + "keepalive_requests 1;"), "", "no-keep-alive"},
		"nginx short hint":   {nginx(nginxWide + "keepalive_timeout 8s 8s;"), "", "short-idle-timeout"},
		"nginx false hint":   {nginx(nginxWide + "keepalive_timeout 2s 60s;"), idle, "short-idle-timeout wrong-keep-alive-hint"},
		"nginx no tickets":   {nginx(nginxWide + "ssl_session_tickets off;"), "", "no-session-resumption"},
		"nginx few streams":  {nginx(nginxWide + "http2_max_concurrent_streams 8;"), "", "low-stream-limit"},

		"haproxy healthy":      {haproxy(haproxyWide, "", ""), brieflyIdle, ""},
		"haproxy as installed": {haproxy("", "", ""), "", "small-upload-window"},
		"haproxy closing":      {haproxy(haproxyWide, "", "option httpclose"), "", "no-keep-alive"},
		"haproxy short idle":   {haproxy(haproxyWide, "", "timeout client 2s"), idle, "short-idle-timeout"},
		"haproxy no tickets":   {haproxy(haproxyWide, "no-tls-tickets ssl-max-ver TLSv1.2", ""), "", "no-session-resumption"},
		"haproxy few streams":  {haproxy(haproxyWide+"\ntune.h2.max-concurrent-streams 8", "", ""), "", "low-stream-limit"},

		"go as it comes": {goServer(nil), brieflyIdle, ""},
		"go closing":     {goServer(func(s *http.Server) { s.SetKeepAlivesEnabled(false) }), "", "no-keep-alive"},
		"go short idle":  {goServer(func(s *http.Server) { s.IdleTimeout = 2 * time.Second }), idle, "short-idle-timeout"},
		"go all wrong": {goServer(func(s *http.Server) {
			s.TLSConfig = &tls.Config{SessionTicketsDisabled: true}
			s.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10, MaxConcurrentStreams: 8}
		}), "", "no-session-resumption small-upload-window low-stream-limit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := s.start(t)
			var r probe.Report
			c.json(t, &r, append(strings.Fields("probe "+s.flag), "--ca", server.Cert.CertFile, "https://"+server.Addr)...)
			var found []string
			for _, f := range r.Findings {
				found = append(found, f.ID)
				if f.Peer != server.Addr || f.Evidence == "" || f.Advice == "" {
					t.Errorf("incomplete: %+v", f)
				}
			}
			if !slices.Equal(found, strings.Fields(s.findings)) || len(r.Protocols) != 2 || len(r.Notes) > 0 {
				t.Errorf("want %q on two protocols; got %+v on %d, with notes %q", s.findings, r.Findings, len(r.Protocols), r.Notes)
			}
		})
	}
}

func (c command) testProbeText(t *testing.T) {
	server := nginx(`keepalive_timeout 75s 70s; add_header Alt-Svc 'h2=":443"';`)(t)
	_, port, _ := strings.Cut(server.Addr, ":")
	out, errs, status := c.run(t, "probe", "--insecure", "  LOCALHOST:"+port+" ")
	if status != 0 || strings.Contains(out, "\x1b") {
		t.Fatalf("status %d: %q %s", status, out, errs)
	}
	for _, want := range []string{
		"GET https://localhost:" + port, "Cold connection", "Reused connection", server.Addr, "hint: 70.0 s", `h2=":443"`,
		"Stream limit    128", "64 KiB a stream", "10.5 Mbit/s at 50 ms", "small-upload-window",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the output lacks %q", want)
		}
	}
	t.Log("\n" + out)
}

func (c command) testProbeHTTP3(t *testing.T) {
	t.Parallel()
	caddy := peer.Start(t, peer.Loopback, `{
	admin off
	persist_config off
	auto_https off
	storage file_system {dir}
}
https://:{port} {
	bind {host}
	tls {cert} {key}
	respond ok
}`, "caddy", "run", "--adapter", "caddyfile", "--config", "{config}")
	var r probe.Report
	c.json(t, &r, "probe", "--ca", caddy.Cert.CertFile, caddy.Addr)
	if h := r.HTTP3; h == nil || !h.Works || h.Peer != caddy.Addr || h.Status != http.StatusOK || len(r.Findings) > 0 {
		t.Errorf("Caddy gave %+v and %+v", h, r.Findings)
	}

	// The server behaves as if it were behind a firewall that drops UDP.
	deaf, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	server := nginx(fmt.Sprintf(`http2_body_preread_size 1m; add_header Alt-Svc 'h3="%s"';`, deaf.LocalAddr()))(t)
	c.json(t, &r, "probe", "--timeout=5s", "--ca", server.Cert.CertFile, server.Addr)
	if len(r.Findings) != 1 || r.Findings[0].ID != "broken-http3" || !strings.Contains(r.Findings[0].Evidence, deaf.LocalAddr().String()) {
		t.Errorf("nginx gave %+v", r.Findings)
	}
}
