package upstream

import (
	"context"
	"net"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	allowed "evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
)

// newDestinationClient returns the client for an item of an egress listener's list.
// It ignores any proxy in the environment, which may well be that very listener.
func newDestinationClient(c config.Upstream, old *Client) *Client {
	if old != nil {
		return old // The upstream's name spells out all its settings.
	}
	client := &Client{config: c, host: c.URL.Host, Dialer: &net.Dialer{Timeout: c.ConnectTimeout}}
	if c.Egress.Wildcard() {
		client.Dialer.Control = allowed.Guard
	}
	t := newTransport(c, config.Auto, config.Material{})
	t.Dialer = client.Dialer
	client.byKind = [3]*evenkeel.Transport{t, t, t}
	client.Transports = map[string]*evenkeel.Transport{"": t}
	return client
}

// hostFor is the host and port to connect to for a request with the given Host.
// Only under a wildcard does that depend on the request, which the list has allowed.
func (c *Client) hostFor(authority string) string {
	if d := c.config.Egress; d != nil && d.Wildcard() {
		asked, _ := config.DestinationOf(d.Scheme, authority)
		return asked.Addr()
	}
	return c.host
}

// Connect opens the far side of a tunnel, for an item of an egress listener's list.
// Meanwhile it counts as a pending request.
func (u *Upstream) Connect(ctx context.Context, authority string) (net.Conn, error) {
	defer u.pending.Add(-1)
	if u.pending.Add(1) > int64(u.Config.MaxPending) {
		return nil, evenkeel.ErrTooManyPending
	}
	return u.Client.Dialer.DialContext(ctx, "tcp", u.Client.hostFor(authority))
}
