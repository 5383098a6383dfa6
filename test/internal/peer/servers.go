package peer

import "testing"

// Nginx starts nginx with the given content for its http block, in which the
// certificate is already set:
//
//	server { listen {addr} ssl http2; return 200 "ok"; }
func Nginx(t testing.TB, site Site, http string) *Server {
	t.Helper()
	return Start(t, site, `
daemon off;
master_process off;
pid {dir}/pid;
error_log stderr info;
events { worker_connections 4096; }
http {
	access_log off;
	client_body_temp_path {dir}/body;
	proxy_temp_path {dir}/proxy;
	fastcgi_temp_path {dir}/fastcgi;
	uwsgi_temp_path {dir}/uwsgi;
	scgi_temp_path {dir}/scgi;
	ssl_certificate {cert};
	ssl_certificate_key {key};
	`+http+`
}
`, "nginx", "-p", "{dir}", "-c", "{config}")
}

// HAProxy starts HAProxy with the given lines for its global section and for
// its one listen section, which is in HTTP mode:
//
//	bind {addr} ssl crt {bundle} alpn h2,http/1.1
//	http-request return status 200
func HAProxy(t testing.TB, site Site, global, listen string) *Server {
	t.Helper()
	return Start(t, site, `
global
	maxconn 2000
	nbthread 1
	`+global+`
defaults
	mode http
	timeout connect 30s
	timeout client 60s
	timeout server 60s
listen test
	`+listen+`
`, "haproxy", "-db", "-f", "{config}")
}

// Nghttpd starts nghttp2's server, over TLS, serving the files in root.
func Nghttpd(t testing.TB, site Site, root string, flags ...string) *Server {
	t.Helper()
	args := append([]string{"--address={host}", "--htdocs=" + root}, flags...)
	return Start(t, site, "", "nghttpd", append(args, "{port}", "{key}", "{cert}")...)
}

// Registry starts an empty container registry, over TLS.
func Registry(t testing.TB, site Site) *Server {
	t.Helper()
	return Start(t, site, `
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "{dir}/store"}}
http: {addr: "{addr}", secret: test, tls: {certificate: "{cert}", key: "{key}"}}
`, "docker-registry", "serve", "{config}")
}
