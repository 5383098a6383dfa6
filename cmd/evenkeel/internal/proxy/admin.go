package proxy

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/status"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/metrics/debug"
)

// The admin port has the limits of the others.
const (
	adminHeadTimeout = 10 * time.Second
	adminIdleTimeout = 11 * time.Minute
	adminMaxHead     = 64 << 10
)

// adminPort is an ordinary server, since it forwards nothing.
type adminPort struct {
	net.Listener
	server  *http.Server
	serving sync.WaitGroup
}

func openAdmin(socket net.Listener, handler http.Handler, errorLog *log.Logger) *adminPort {
	a := &adminPort{Listener: inbound.Persistent(socket, errorLog), server: &http.Server{
		Handler: handler, ErrorLog: errorLog, Protocols: new(http.Protocols),
		ReadHeaderTimeout: adminHeadTimeout, IdleTimeout: adminIdleTimeout, MaxHeaderBytes: adminMaxHead,
	}}
	a.server.Protocols.SetHTTP1(true)
	a.server.Protocols.SetUnencryptedHTTP2(true)
	a.serving.Go(func() { _ = a.server.Serve(a.Listener) }) // It fails only when it is closed.
	return a
}

func (a *adminPort) close() {
	a.server.Close()
	a.serving.Wait()
}

// adminHandler serves the admin port, on which nothing can be changed.
func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Readiness ignores the upstreams: one that fails for every replica would
	// otherwise take the routes to all the others down too.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-s.stopping:
			http.Error(w, "draining", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ready")
		}
	})
	mux.Handle("GET /metrics", s.metrics.Handler(&s.transports))
	mux.Handle("GET /debug", status.Handler(s.view, upstream.ShowAddrPort))
	mux.Handle("GET /debug/pools", debug.GroupHandler(&s.transports))
	mux.Handle("GET /{$}", http.RedirectHandler("/debug", http.StatusFound))
	return mux
}

func (s *Server) state() telemetry.State {
	var state telemetry.State
	p := s.plan.Load()
	state.Expiry = p.certificates.Expiry()
	for name, u := range p.upstreams {
		healthy, unhealthy := u.Health()
		state.Upstreams = append(state.Upstreams, telemetry.UpstreamState{
			Name: name, Pending: u.Pending(), Healthy: healthy, Unhealthy: unhealthy, BreakerOpen: u.Guards.Breaker.State().Open,
		})
	}
	for _, l := range p.listeners {
		open := map[string]bool{} // Routes may share a name.
		for _, r := range l.rules {
			if r.guards.Breaker != nil {
				open[r.Name] = open[r.Name] || r.guards.Breaker.State().Open
			}
		}
		for name := range open {
			state.Routes = append(state.Routes, telemetry.RouteState{Listener: l.name, Name: name, BreakerOpen: open[name]})
		}
	}
	return state
}
