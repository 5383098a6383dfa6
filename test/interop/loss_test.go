package interop

import (
	"context"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/test/internal/peer"
)

func TestOneConnIsLeftWhenLossEnds(t *testing.T) {
	t.Parallel()
	wire := linktest.New(t, lossyWire)
	site := peer.Site{Addr: wire.B.Addr, Do: wire.B.Do, Dial: wire.A.DialContext}
	server := nghttpd()(t, site)
	transport := newTransport(t, site, server.Cert)
	request := func(ctx context.Context, id int64) error { return echo(ctx, transport, "https://"+server.Addr, id) }
	conns := func(s evenkeel.OriginStats) int { return s.Conns.Idle + s.Conns.Active + s.Conns.Draining }

	load(t, transport, 0, func(s evenkeel.OriginStats) bool { return conns(s) >= 4 && s.Nudges > 0 }, request)
	wire.SetLoss(0)
	load(t, transport, 0, func(s evenkeel.OriginStats) bool { return conns(s) == 1 }, request)
}
