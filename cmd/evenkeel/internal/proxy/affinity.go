package proxy

import (
	"net/http"
	"strings"
)

// affinityKey is what decides the request's address, or empty if nothing does.
func (x *exchange) affinityKey() string {
	switch by := &x.route.upstream.Config.Affinity; {
	case by.Header != "":
		return strings.Join(x.r.Header[by.Header], ", ")
	case by.Cookie != "":
		if cookie, err := (&http.Request{Header: x.r.Header}).Cookie(by.Cookie); err == nil {
			return cookie.Value
		}
	case by.Client && x.conn.PeerText != nil:
		return x.conn.PeerText[0]
	}
	return ""
}
