// Package altsvc reads the Alt-Svc header of RFC 7838.
package altsvc

import "time"

// Offer is what a reply's Alt-Svc says of HTTP/3. The zero value is none.
type Offer struct {
	Host   string // in lower case, without brackets; empty for the origin's own
	Port   string
	MaxAge time.Duration
}
