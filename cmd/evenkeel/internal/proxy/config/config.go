// Package config reads the proxy's settings from a YAML file or from flags.
// A Config that it returns is valid, with every default filled in.
package config

import (
	"net/netip"
	"net/url"
	"time"
)

// docs/proxy.md, docs/routing.md and docs/operations.md state these defaults.
const (
	defaultDrainTimeout   = 25 * time.Second // This fits in Kubernetes' grace period of 30 s.
	defaultConnectTimeout = 5 * time.Second
	defaultAuthTimeout    = 5 * time.Second
	defaultMaxPending     = 4096 // This allows 20,000 requests a second that take 200 ms.
	defaultHealthInterval = 5 * time.Second
	defaultHealthTimeout  = 2 * time.Second
	defaultFailures       = 5
	defaultCooldown       = 10 * time.Second
)

// None is the value of a timeout that is switched off.
const None time.Duration = -1

// Config is the whole of the proxy's settings.
type Config struct {
	Listeners []Listener
	Upstreams []Upstream

	Admin        Address // It is zero if there is no admin port.
	AccessLog    string  // It is "stdout", "stderr", a path, or empty for no log.
	OTLP         *OTLP
	StatsD       Address // It is zero without StatsD. Its network is "udp" or "unixgram".
	DrainTimeout time.Duration
	DrainDelay   time.Duration // Requests are still taken for so long after readiness fails.
	Watch        bool          // If it is set, a change of the file is a reload.

	LoggedHeaders []string // They are canonical names, for the access log.

	Zones map[string][]netip.Prefix
	Zone  string // It is a key of Zones or a zone of Kubernetes, or empty to go by this host's addresses.

	binds       []bind // These are the listeners' addresses and the admin port's.
	accessLogAt Place
}

// Address is a place to listen at.
type Address struct {
	Network string // It is "tcp" or "unix".
	Addr    string
}

func (a Address) String() string {
	if a.Network == "unix" {
		return "unix:" + a.Addr
	}
	return a.Addr
}

// Listener is one address and the routes that it serves.
type Listener struct {
	Address Address
	TLS     *TLS
	HTTP3   ListenerHTTP3
	Trusted Peers
	Edits   Edits // Each route has these too, unless it edits the same header.
	Routes  []Route
	Egress  []Destination // Unless it is nil, the listener is a forward proxy to these, and has no routes.
}

// ListenerHTTP3 is HTTP/3 on the UDP port of a listener's number.
type ListenerHTTP3 struct {
	On             bool
	AdvertisedPort int // Zero stands for the port that is bound.
}

// Peers are the callers whose forwarded headers are believed.
type Peers struct {
	Networks []netip.Prefix
	Unix     bool
}

// Route sends the requests that match it to an upstream.
type Route struct {
	Name    string
	Hosts   []string // They are in lower case, without a port. "*.example.com" is a wildcard.
	Path    string   // It is escaped and has no final slash, so the root is empty. A segment may be "{name}".
	Methods []string // They are in upper case.

	Exact        bool   // If it is set, Path is the whole path, and may end in a slash.
	Regex        *Regex // Unless it is nil, it stands in place of Path.
	MatchHeaders []HeaderMatch

	// A route has one of these four.
	Upstream string
	Split    []Share
	Redirect *Redirect
	Respond  *Respond

	Rewrite      *string // It has the form of Path, with a {name} anywhere.
	Edits        Edits
	MaxBody      int64 // Zero is no limit.
	NoAuth       bool  // The file says `auth: none`.
	PreserveHost bool
	Admission    bool // If it is set, requests are refused while the proxy is short of CPU.
	Callers      Callers
	Auth         *Auth
	Policy       Policy
}

// Auth is a subrequest that decides whether a request may pass.
type Auth struct {
	URL     *url.URL
	Headers []string // The names are canonical.
	Timeout time.Duration
	TLS     *TLS
}

// Policy holds the keys that a route and an upstream share.
type Policy struct {
	Timeout        time.Duration // It is zero if not set.
	AttemptTimeout time.Duration // It is zero if not set.
	Retries        *int
	RateLimit      RateLimit
	Breaker        Breaker
}

// RateLimit is a token bucket. The zero value is no limit.
type RateLimit struct {
	PerSecond float64
	Burst     int
	PerClient bool   // If it is set, each client has a bucket.
	Header    string // Unless it is empty, its value tells clients apart.
}

// Breaker is a circuit breaker. The zero value is none.
type Breaker struct {
	Failures int
	Cooldown time.Duration
}

// Protocol is what an upstream is spoken to in.
type Protocol string

// These are the values of Upstream.Protocol.
const (
	Auto  Protocol = "auto"
	HTTP1 Protocol = "http1"
	HTTP2 Protocol = "http2"
)

// HTTP3 says when an upstream is spoken to in HTTP/3, beside its Protocol.
type HTTP3 string

// These are the values of Upstream.HTTP3.
const (
	HTTP3Off    HTTP3 = "off"
	HTTP3Auto   HTTP3 = "auto"   // HTTP/3 is used once Alt-Svc offers it, where it is better.
	HTTP3Known  HTTP3 = "known"  // HTTP/3 is used without an offer, where it is better.
	HTTP3Always HTTP3 = "always" // HTTP/3 is used without an offer, wherever it works.
)

// Upstream is a service that requests are sent to.
type Upstream struct {
	Name      string
	URL       *url.URL
	Addresses []HostPort // If there are any, they are dialled in place of the URL's host.
	TLS       *TLS
	Protocol  Protocol
	HTTP3     HTTP3
	Health    Health
	Egress    *Destination // It is nil unless this stands for an item of an egress listener's list.

	Kubernetes   Kubernetes
	Affinity     Affinity
	SendDeadline bool

	ConnectTimeout  time.Duration
	BodyIdleTimeout time.Duration
	BodyIdleGiven   bool // It is true if the file has body_idle_timeout, even as none.
	MaxPending      int
	Policy          Policy
}

// HostPort is a name or an IP address, and a port.
type HostPort struct {
	Host string
	Port uint16
}

// Health is a periodic check of each address. The zero value is none.
type Health struct {
	Path              string
	Interval, Timeout time.Duration
}

// OTLP names a collector of metrics and spans.
type OTLP struct {
	URL    *url.URL
	Sample float64
}
