package interop

import (
	"context"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

func TestRequestsReturnToOneConnWhenLossEnds(t *testing.T) {
	t.Parallel()
	network := linktest.New(t, lossyLink)
	site := peer.Site{Addr: network.B.Addr, Do: network.B.Do, Dial: network.A.DialContext}
	server := nghttpd()(t, site)
	transport := newTransport(t, site, server.Cert)
	request := func(ctx context.Context, id int64) error { return echo(ctx, transport, "https://"+server.Addr, id) }

	load(t, transport, 0, func(s evenkeel.OriginStats) bool { return s.Conns.Active >= 4 && s.Nudges > 0 }, request)
	network.SetLoss(0)
	load(t, transport, 0, func(s evenkeel.OriginStats) bool {
		// A conn that was being dialled just then stays, unused, until its idle timeout.
		return s.InFlight >= 8 && s.Conns.Active == 1 && s.Conns.Draining == 0 && s.Closes["surplus"] >= 3
	}, request)
}
