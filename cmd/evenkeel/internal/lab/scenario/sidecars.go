package scenario

import (
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/sidecar"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// In these a program that knows only HTTP/1.1 calls through a proxy, which
// shares its host and its core. With two, the server is reached by HTTP/1.1 too.
var (
	oneSidecar = lab.Contender{
		Name: "sidecar", Title: "HTTP/1.1, one sidecar", Client: load.HTTP1,
		Via: func(s *lab.Stage, p *load.Plan) error { return besideCaller(s, p, false) },
	}
	twoSidecars  = lab.Contender{Name: "sidecars", Title: "HTTP/1.1, two sidecars", Client: load.HTTP1, Via: besideBoth(false)}
	quicSidecars = lab.Contender{Name: twoSidecars.Name, Title: "HTTP/1.1, two sidecars on QUIC", Client: load.HTTP1, Via: besideBoth(true)}
)

func besideBoth(http3 bool) func(*lab.Stage, *load.Plan) error {
	return func(s *lab.Stage, p *load.Plan) error {
		_, url, err := sidecar.Start(s, s.Server, sidecar.Setup{Host: s.Link.B.Addr.String(), To: p.URLs[0], Protocol: config.HTTP1, HTTP3: http3})
		if err != nil {
			return err
		}
		p.URLs = []string{url}
		return besideCaller(s, p, http3)
	}
}

func besideCaller(s *lab.Stage, p *load.Plan, http3 bool) error {
	_, url, err := sidecar.Start(s, s.Caller, sidecar.Setup{To: p.URLs[0], HTTP3: http3})
	p.URLs, p.Want.Protocol = []string{url}, 1
	return err
}

func judgeSidecars(r *lab.Result) lab.Check {
	return lab.AtMost("p99 through two sidecars against direct HTTP/1.1", r.Get(twoSidecars.Name, lab.P99)/r.Get(stockHTTP1.Name, lab.P99), 0.6, lab.Ratio)
}
