package evenkeel_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"reflect"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

func TestCloneSharesNothingThatCanBeChanged(t *testing.T) {
	settings := func() *evenkeel.Transport {
		return &evenkeel.Transport{
			Dialer: &net.Dialer{Timeout: time.Second}, TLSClientConfig: &tls.Config{ServerName: "a"}, ProxyConnectHeader: http.Header{"A": {"b"}},
			Protocols: new(http.Protocols), HTTP2: new(http.HTTP2Config), Hedge: true, MaxConnAge: time.Hour, Resolver: net.DefaultResolver,
			Retries: 2, MaxPendingPerHost: 9, SendDeadline: true,
		}
	}
	original := settings()
	clone := original.Clone()
	if !reflect.DeepEqual(clone, original) {
		t.Errorf("the clone is %+v", clone)
	}
	clone.Dialer.Timeout, clone.TLSClientConfig.ServerName, clone.HTTP2.PingTimeout = 0, "", 1
	clone.ProxyConnectHeader.Del("A")
	clone.Protocols.SetHTTP1(true)
	if !reflect.DeepEqual(original, settings()) {
		t.Errorf("the original became %+v", original)
	}
}

func TestCloneAfterUse(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		h := w.Serve("10.0.0.1", http2, simtest.SayOK)
		w.Get(simtest.SecureURL)
		w.SetRootCAs(x509.NewCertPool())
		w.Close()
		distrustful, trusting := w.Clone(), w.Clone()
		trusting.TLSClientConfig.RootCAs = simtest.ServerRoots

		w.Transport = distrustful
		if w.Try("GET", simtest.SecureURL, time.Minute) == nil {
			w.Error("the clone has the roots that were replaced")
		}
		w.Close()
		w.Transport = trusting
		w.Get(simtest.SecureURL)
		simtest.Within(w, "the clone's requests", w.Origin().Requests, 1, 1)
		simtest.Within(w, "requests served", h.Requests.Load(), 2, 2)
	})
}
