package message

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// Replayable reports whether net/http would send the request again although the
// server may have processed it.
func Replayable(req *http.Request) bool {
	if req.Body != nil && req.Body != http.NoBody && req.GetBody == nil {
		return false
	}
	return safeOrKeyed(req)
}

// Idempotent reports whether two of the request have the effect of one (RFC 9110,
// section 9.2.2).
func Idempotent(req *http.Request) bool {
	return req.Method == http.MethodPut || req.Method == http.MethodDelete || safeOrKeyed(req)
}

func safeOrKeyed(req *http.Request) bool {
	switch Method(req) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	_, marked := req.Header["Idempotency-Key"]
	_, markedX := req.Header["X-Idempotency-Key"]
	return marked || markedX
}

// RetryAfter is the wait that a reply asks for, or zero if it names none that is
// valid (RFC 9110, section 10.2.3). A date counts from the reply's own, if it has
// one, since the server's clock may differ from ours.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := First(h, "Retry-After")
	if value == "" {
		return 0
	}
	// Too many digits give the largest value.
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(First(h, "Date")); err == nil {
		now = sent
	}
	return max(at.Sub(now), 0)
}
