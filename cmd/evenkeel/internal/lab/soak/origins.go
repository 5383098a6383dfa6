package soak

import (
	"crypto/tls"
	"net/http"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/h3"
)

// An origin is one name, with replicas of its own.
type origin struct {
	name    string
	speaks  protocolSet
	through setup
	// faultFree origins have no faults, so no request to one may fail unless its
	// caller leaves.
	faultFree bool
}

type protocolSet uint8

const (
	cleartextHTTP1 protocolSet = iota
	secureHTTP1
	cleartextHTTP2
	secureHTTP2 // It also offers HTTP/1.1, for uploads.
	alsoHTTP3
)

func (o origin) secure() bool { return o.speaks != cleartextHTTP1 && o.speaks != cleartextHTTP2 }

// A setup is one of the caller's transports.
type setup uint8

const (
	usual setup = iota
	// tight has hedging and every limit, so that conns pass straight to waiters.
	tight
	priorKnowledge
	withHTTP3
	setups
)

var origins = []origin{
	{"plain.test", cleartextHTTP1, usual, false},
	{"plain-tight.test", cleartextHTTP1, tight, false},
	{"plain-healthy.test", cleartextHTTP1, usual, true},
	{"h1.test", secureHTTP1, usual, false},
	{"h1-tight.test", secureHTTP1, tight, false},
	{"h1-healthy.test", secureHTTP1, tight, true},
	{"h2.test", secureHTTP2, usual, false},
	{"h2-tight.test", secureHTTP2, tight, false},
	{"h2-healthy.test", secureHTTP2, usual, true},
	{"h2c.test", cleartextHTTP2, priorKnowledge, false},
	{"h3.test", alsoHTTP3, withHTTP3, false},
	{"h3-healthy.test", alsoHTTP3, withHTTP3, true},
}

func (s setup) transport(trust *tls.Config, resolver evenkeel.Resolver) *evenkeel.Transport {
	t := &evenkeel.Transport{Proxy: http.ProxyURL(nil), TLSClientConfig: trust, Resolver: resolver, ExpectContinueTimeout: time.Second}
	switch s {
	case tight:
		t.Hedge, t.MaxConnsPerHost = true, callersEach/2
		t.MaxConnAge, t.IdleConnTimeout = 3*time.Second, 500*time.Millisecond
		t.BodyIdleTimeout, t.ResponseHeaderTimeout = hangTimeout, hangTimeout
	case withHTTP3:
		t.HTTP3 = h3.New(h3.Always())
	case priorKnowledge:
		t.Protocols = new(http.Protocols)
		t.Protocols.SetUnencryptedHTTP2(true)
	}
	return t
}
