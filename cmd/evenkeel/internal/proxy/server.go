// Package proxy is `evenkeel proxy`: a sidecar and gateway that forwards
// requests over Evenkeel transports. docs/proxy.md and docs/operations.md are its manual.
//
// A request is matched to a route, admitted, rate-limited, authorized and then
// forwarded; exchange.go follows it from end to end.
package proxy

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"

	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/kube"
	"evenkeel.example/evenkeel/metrics"
)

// exportWait bounds the last export, in case the collector is down.
const exportWait = 3 * time.Second

// Options are a Server's surroundings.
type Options struct {
	// Stdout and Stderr are for an access log that names them. Stderr also
	// gets the proxy's own messages, and must be safe for concurrent use.
	Stdout, Stderr io.Writer

	bind    func(config.Address) (net.Listener, error) // If it is nil, real sockets are used.
	cluster func() (*kube.Cluster, error)              // If it is nil, the pod's own is used.
}

// Server is a running proxy.
type Server struct {
	options    Options
	log        *slog.Logger
	throttle   *telemetry.Throttle
	errorLog   *log.Logger // It is throttled, for the errors that callers can cause at will.
	admission  http.Handler
	accessLog  *telemetry.AccessLog
	transports metrics.Group
	metrics    *telemetry.Metrics  // It is nil if nothing would read them.
	exporter   *telemetry.Exporter // It is nil without OTLP.
	statsd     *telemetry.StatsD   // It is nil without StatsD.
	admin      *adminPort          // It is nil without an admin port.

	plan                  atomic.Pointer[plan]
	configErr, renewalErr lastError // They are of the last reload, and the last look at the certificates.
	stopping              chan struct{}
	watching              sync.WaitGroup
	drains                sync.WaitGroup // It also counts the drains of listeners that a reload removed.

	mu    sync.Mutex // It guards ports, and is held through a change of plan.
	ports map[config.Address]*port
}

// A port is a socket, which outlives the plans that serve on it.
type port struct {
	*inbound.Listener
	handler atomic.Pointer[listener]
}

// Serve implements inbound.Handler.
func (p *port) Serve(s inbound.Stream) { p.handler.Load().Serve(s) }

// Start binds every address of c and serves until Shutdown.
func Start(c *config.Config, o Options) (_ *Server, err error) {
	certificates, err := c.Certificates()
	if err != nil {
		return nil, err
	}
	if o.bind == nil {
		o.bind = inbound.Bind
	}
	if o.cluster == nil {
		o.cluster = kube.InCluster
	}
	s := &Server{
		options:   o,
		log:       slog.New(slog.NewTextHandler(o.Stderr, nil)),
		admission: admit.Handler(http.HandlerFunc(admitted)),
		accessLog: telemetry.NewAccessLog(),
		stopping:  make(chan struct{}),
		ports:     map[config.Address]*port{},
	}
	s.throttle, s.errorLog = telemetry.NewThrottle(s.log), log.New(callersLog{s}, "", 0)
	s.plan.Store(&plan{config: c})
	defer func() {
		if err != nil {
			s.release()
		}
	}()

	if c.Admin.Addr != "" || c.OTLP != nil || c.StatsD.Addr != "" {
		s.metrics = telemetry.NewMetrics(s.state, s.accessLog)
	}
	if c.OTLP != nil {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { s.errorLog.Print("OTLP: ", err) }))
		s.exporter, err = telemetry.NewExporter(*c.OTLP, s.metrics, &s.transports)
		if err != nil {
			return nil, err
		}
	}
	if c.StatsD.Addr != "" {
		line := telemetry.Line{Like: "metrics could not be sent to StatsD"}
		s.statsd, err = telemetry.NewStatsD(c.StatsD, s.metrics, &s.transports, func(err error) {
			if s.throttle.Allow(line, statsdLines) {
				s.log.Warn(line.Like, "error", err)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	var adminSocket net.Listener
	if c.Admin.Addr != "" {
		adminSocket, err = o.bind(c.Admin)
		if err != nil {
			return nil, err
		}
	}
	if err := s.apply(c, certificates); err != nil {
		if adminSocket != nil {
			adminSocket.Close()
		}
		return nil, err
	}
	if adminSocket != nil {
		s.admin = openAdmin(adminSocket, s.adminHandler(), s.errorLog)
		s.log.Info("admin port is open", "address", s.admin.Addr())
	}
	s.watching.Go(s.watchCertificates)
	return s, nil
}

// Addr is where the listener with this address in the config is bound.
func (s *Server) Addr(listener config.Address) net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ports[listener].Addr()
}

// Shutdown fails the readiness check, stops accepting after the config's drain
// delay, and gives requests and tunnels its drain timeout to finish. Call it once.
func (s *Server) Shutdown() {
	close(s.stopping)
	if delay := s.plan.Load().config.DrainDelay; delay > 0 {
		s.log.Info("not ready, but still serving", "delay", delay)
		time.Sleep(delay)
	}
	s.watching.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.plan.Load()
	s.log.Info("draining", "timeout", p.config.DrainTimeout)
	for _, port := range s.ports {
		s.drain(port, p.config.DrainTimeout)
	}
	s.drains.Wait()
	for _, u := range p.upstreams {
		u.Stop()
		u.Client.Close()
	}
	s.release()
}

func (s *Server) drain(p *port, limit time.Duration) {
	p.StopAccepting()
	s.drains.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		if !p.Drain(ctx) {
			s.log.Warn("the drain timeout cut connections off", "address", p.Addr())
		}
	})
}

// release ends the telemetry.
func (s *Server) release() {
	s.accessLog.Close()
	if s.statsd != nil {
		s.statsd.Close(exportWait)
	}
	if s.exporter != nil {
		ctx, cancel := context.WithTimeout(context.Background(), exportWait)
		defer cancel()
		if err := s.exporter.Close(ctx); err != nil {
			s.log.Warn("the last OTLP export failed", "error", err)
		}
	}
	if s.admin != nil {
		s.admin.close()
	}
	s.throttle.Flush()
}
