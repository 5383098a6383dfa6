package proxy

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/kube"
)

// Reload puts the config that load returns in force, and opens the access log
// again. On any error it logs that, and all stays as it was. It must not be
// called after Shutdown.
func (s *Server) Reload(load func() (*config.Config, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.reload(load)
	s.configErr.set(err)
	s.reportReload("config", err)
	return err
}

// Watching reports whether the config in force asks for a reload when its file changes.
func (s *Server) Watching() bool { return s.plan.Load().config.Watch }

func (s *Server) reload(load func() (*config.Config, error)) error {
	c, err := load()
	if err != nil {
		return err
	}
	certificates, err := c.Renew(s.plan.Load().certificates, time.Now())
	if err != nil {
		return err
	}
	if old := s.plan.Load().config; c.Admin != old.Admin || c.StatsD != old.StatsD || !reflect.DeepEqual(c.OTLP, old.OTLP) {
		s.log.Warn("changes to admin, otlp and statsd take effect at the next start")
		c.Admin, c.OTLP, c.StatsD = old.Admin, old.OTLP, old.StatsD
	}
	return s.apply(c, certificates)
}

func (s *Server) reportReload(what string, err error) {
	if s.metrics != nil {
		s.metrics.CountReload(err)
	}
	if err != nil {
		s.log.Error("reload failed; keeping the last good "+what, "error", err)
	} else {
		s.log.Info("reloaded the " + what)
	}
}

// apply changes the plan. All that can fail comes first.
func (s *Server) apply(c *config.Config, certificates config.Certificates) error {
	cluster, err := s.clusterFor(c)
	if err != nil {
		return err
	}
	bound := map[config.Address]sockets{}
	undo := func(err error) error {
		for _, fresh := range bound {
			fresh.close()
		}
		return err
	}
	for _, l := range c.Listeners {
		fresh, err := s.bind(l, certificates[l.TLS])
		if err != nil {
			return undo(err)
		}
		bound[l.Address] = fresh
	}
	output, err := s.openAccessLog(c.AccessLog)
	if err != nil {
		return undo(fmt.Errorf("access_log: %w", err))
	}

	s.accessLog.SetOutput(output)
	old := s.plan.Load()
	next := s.newPlan(c, certificates, old)
	if c.Zones != nil {
		s.log.Info("preferring addresses in own zone", "zone", upstream.OwnZone(c))
	}
	for _, line := range upstream.DescribeEgress(c) {
		s.log.Info(line)
	}
	for _, u := range old.upstreams {
		u.Stop()
	}
	for name, u := range next.upstreams {
		u.Start(s.log, s.throttle, cluster)
		for suffix, t := range u.Client.Transports {
			s.transports.Set(name+suffix, t)
		}
	}
	s.plan.Store(next)
	s.switchPorts(next, bound)
	s.retire(old, next)
	if s.metrics != nil {
		s.metrics.KeepRoutes(next.routeNames())
	}
	return nil
}

// clusterFor returns nil if c needs none.
func (s *Server) clusterFor(c *config.Config) (*kube.Cluster, error) {
	if !c.UsesKubernetes() {
		return nil, nil
	}
	cluster, err := s.options.cluster()
	if err != nil {
		return nil, fmt.Errorf("an upstream has `kubernetes`: %w", err)
	}
	cluster.Logger = s.log
	return cluster, nil
}

func (s *Server) switchPorts(next *plan, bound map[config.Address]sockets) {
	for _, l := range next.config.Listeners {
		material, fresh := next.certificates[l.TLS], bound[l.Address]
		if p := s.ports[l.Address]; p != nil {
			p.SetTLS(material)
			p.SetHTTP3(l.HTTP3, fresh.quic)
			p.handler.Store(next.listeners[l.Address])
			continue
		}
		p := new(port)
		p.handler.Store(next.listeners[l.Address])
		p.Listener = inbound.Serve(fresh.stream, material, p, s.errorLog)
		p.SetHTTP3(l.HTTP3, fresh.quic)
		s.ports[l.Address] = p
		s.log.Info("listening", "address", p.Addr(), "tls", l.TLS != nil, "http3", l.HTTP3.On)
	}
	for address, p := range s.ports {
		if next.listeners[address] == nil {
			delete(s.ports, address)
			s.drain(p, next.config.DrainTimeout)
		}
	}
}

// retire lets go of the pools that next does not use.
func (s *Server) retire(old, next *plan) {
	for name, u := range old.upstreams {
		successor := next.upstreams[name]
		if successor != nil && successor.Client == u.Client {
			continue
		}
		u.Client.Retire()
		for suffix := range u.Client.Transports {
			if successor == nil || successor.Client.Transports[suffix] == nil {
				s.transports.Delete(name + suffix)
			}
		}
	}
}

func (s *Server) openAccessLog(target string) (io.WriteCloser, error) {
	switch target {
	case "":
		return unclosed{io.Discard}, nil
	case "stdout":
		return unclosed{s.options.Stdout}, nil
	case "stderr":
		return unclosed{s.options.Stderr}, nil
	}
	return os.OpenFile(target, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// lastError is an error, or nil, that other goroutines may read.
type lastError struct{ err atomic.Pointer[error] }

func (l *lastError) set(err error) { l.err.Store(&err) }
func (l *lastError) get() error    { return *cmp.Or(l.err.Load(), new(error)) }
