package proxy

import (
	"fmt"
	"maps"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// certificateInterval is how often certificate files are looked at, since the
// tools that renew them seldom send a signal.
const certificateInterval = 5 * time.Second

// watchCertificates runs until Shutdown.
func (s *Server) watchCertificates() {
	ticker := time.NewTicker(certificateInterval)
	defer ticker.Stop()
	var told map[string]bool
	for {
		told = s.logLapses(told)
		select {
		case <-s.stopping:
			return
		case <-ticker.C:
		}
		changed, err := s.refreshCertificates()
		if changed {
			s.reportReload("certificates", nil)
		}
		if err != nil && fmt.Sprint(err) != fmt.Sprint(s.renewalErr.get()) {
			s.reportReload("certificates", err)
		}
		s.renewalErr.set(err)
	}
}

// logLapses logs the files in force that are not valid, except those of told, and returns them all.
func (s *Server) logLapses(told map[string]bool) map[string]bool {
	lapsed := map[string]bool{}
	for _, l := range s.plan.Load().certificates.Lapses(time.Now()) {
		lapsed[l.File] = true
		if !told[l.File] {
			s.log.Error("a certificate in use is not valid", "error", l)
		}
	}
	return lapsed
}

// refreshCertificates puts in force the files that have changed and are sound, even if others are not.
func (s *Server) refreshCertificates() (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.plan.Load()
	certificates, err := p.config.Renew(p.certificates, time.Now())
	if maps.EqualFunc(certificates, p.certificates, func(a, b config.Material) bool { return a.Sum == b.Sum }) {
		return false, err
	}
	if err := s.apply(p.config, certificates); err != nil {
		return false, err
	}
	return true, err
}
