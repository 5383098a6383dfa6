package evenkeel_test

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/sock"
)

// Under a user timeout, Linux ends a quiet conn by that and not by the count of
// probes. With a KeepAlive of 30 s, one lost probe would be enough.
func TestDialersKeepAliveIsNotOverruled(t *testing.T) {
	for dialer, want := range map[*net.Dialer]bool{
		{}:                            true,
		{KeepAlive: -1}:               true,
		{KeepAlive: 30 * time.Second}: false,
		{KeepAliveConfig: net.KeepAliveConfig{Enable: true}}: false,
	} {
		transport := &evenkeel.Transport{Resolver: startReplicas(t), Proxy: http.ProxyURL(nil), Dialer: dialer}
		got := !want
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { got = sock.HasUserTimeout(info.Conn) }}
		if err := fetchPlain(httptrace.WithClientTrace(t.Context(), trace), transport); err != nil || got != want {
			t.Errorf("%+v: got %v, and a user timeout: %t", dialer, err, got)
		}
		transport.Close()
	}
}
