package proxy

import (
	"net/http"
	"strings"
)

// affinityKey is what decides the request's address, or empty if nothing does. A
// header or cookie that the route has removed still counts.
func (q *request) affinityKey() string {
	if key := q.affinityNow(); key != "" || q.facts == nil {
		return key
	}
	return q.facts.affinity
}

// affinityNow is the key by the header as it stands.
func (q *request) affinityNow() string {
	switch by := &q.route.upstream.Config.Affinity; {
	case by.Header != "":
		return strings.Join(q.r.Header[by.Header], ", ")
	case by.Cookie != "":
		if cookie, err := (&http.Request{Header: q.r.Header}).Cookie(by.Cookie); err == nil {
			return cookie.Value
		}
	case by.Client:
		return q.fact().clientIP
	}
	return ""
}
