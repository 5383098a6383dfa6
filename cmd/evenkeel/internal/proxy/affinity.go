package proxy

import (
	"net/http"
	"strings"
)

// affinityKey is what decides the request's address, or empty if nothing does. A
// header or cookie that the route has removed still counts.
func (x *exchange) affinityKey() string {
	if key := x.affinityNow(); key != "" || x.facts == nil {
		return key
	}
	return x.facts.affinity
}

// affinityNow is the key by the header as it stands.
func (x *exchange) affinityNow() string {
	switch by := &x.route.upstream.Config.Affinity; {
	case by.Header != "":
		return strings.Join(x.r.Header[by.Header], ", ")
	case by.Cookie != "":
		if cookie, err := (&http.Request{Header: x.r.Header}).Cookie(by.Cookie); err == nil {
			return cookie.Value
		}
	case by.Client:
		return x.fact().clientIP
	}
	return ""
}
