package tally

import (
	"strconv"

	"evenkeel.example/evenkeel"
)

// Kind says how a metric's values combine.
type Kind uint8

// The kinds.
const (
	Counter Kind = iota // It only rises, and sums over origins.
	UpDown              // It rises and falls, and sums over origins.
	Gauge               // It means nothing when summed.
)

// Metric describes one metric to both exporters. Its names never change.
type Metric struct {
	// Prom follows "evenkeel_client_" in Prometheus. It is empty for a metric
	// that only restates another in the terms of the semantic conventions, and for
	// the parts of a histogram.
	Prom string
	// OTel and Unit are the instrument's name and unit.
	OTel, Unit string
	Kind       Kind
	Help       string
	// Label and Attribute name the metric's own dimension, if it has one, in
	// Prometheus and in OpenTelemetry.
	Label, Attribute string

	read func(*origin, emit)
}

type (
	origin = evenkeel.OriginStats
	emit   = func(label string, value float64)
)

// These are the parts of the histogram of the time to a reply's head. OpenTelemetry's
// API cannot observe a histogram, so there they are counters. A bucket's label is its
// upper bound in seconds.
var (
	HeadBuckets = &Metric{
		OTel: "evenkeel.client.time_to_head.bucket", Unit: "{reply}", Attribute: "le",
		Help: "Replies whose head came within so many seconds.",
		read: func(o *origin, put emit) {
			for _, b := range o.TimeToHead.Buckets {
				put(strconv.FormatFloat(b.UpTo.Seconds(), 'f', -1, 64), float64(b.Count))
			}
			put("+Inf", float64(o.TimeToHead.Count))
		},
	}
	HeadCount = &Metric{
		OTel: "evenkeel.client.time_to_head.count", Unit: "{reply}", Help: "Replies that were timed.",
		read: func(o *origin, put emit) { put("", float64(o.TimeToHead.Count)) },
	}
	HeadSum = &Metric{
		OTel: "evenkeel.client.time_to_head.sum", Unit: "s", Help: "Total time to the heads of replies.",
		read: func(o *origin, put emit) { put("", o.TimeToHead.Sum.Seconds()) },
	}
)

// Metrics lists them all.
var Metrics = []*Metric{
	{
		Prom: "connections", OTel: "evenkeel.client.connections", Unit: "{connection}", Kind: UpDown,
		Help:  "Connections by state.",
		Label: "state", Attribute: "evenkeel.connection.state",
		read: func(o *origin, put emit) {
			put("dialing", float64(o.Conns.Dialing))
			put("idle", float64(o.Conns.Idle))
			put("active", float64(o.Conns.Active))
			put("salvaging", float64(o.Conns.Salvaging))
			put("draining", float64(o.Conns.Draining))
		},
	}, {
		OTel: "http.client.open_connections", Unit: "{connection}", Kind: UpDown,
		Help:      "Open connections, idle or in use.",
		Attribute: "http.connection.state",
		read: func(o *origin, put emit) {
			put("idle", float64(o.Conns.Idle))
			put("active", float64(o.Conns.Active+o.Conns.Salvaging+o.Conns.Draining))
		},
	}, {
		// Not http.client.active_requests, which otelhttp can emit.
		Prom: "in_flight_requests", OTel: "evenkeel.client.in_flight_requests", Unit: "{request}", Kind: UpDown,
		Help: "Requests that have a connection.",
		read: func(o *origin, put emit) { put("", float64(o.InFlight)) },
	}, {
		Prom: "waiting_requests", OTel: "evenkeel.client.waiting_requests", Unit: "{request}", Kind: UpDown,
		Help: "Requests that wait for a connection.",
		read: func(o *origin, put emit) { put("", float64(o.Waiting)) },
	}, {
		Prom: "addresses", OTel: "evenkeel.client.addresses", Unit: "{address}", Kind: UpDown,
		Help:  "Addresses by state.",
		Label: "state", Attribute: "evenkeel.address.state",
		read: func(o *origin, put emit) {
			for _, a := range o.Addresses {
				put(a.State, 1)
			}
		},
	}, {
		Prom: "rtt_seconds", OTel: "evenkeel.client.rtt", Unit: "s", Kind: Gauge,
		Help: "Round-trip time of the path, where known.",
		read: func(o *origin, put emit) {
			if o.RTT > 0 {
				put("", o.RTT.Seconds())
			}
		},
	}, {
		Prom: "packet_loss_ratio", OTel: "evenkeel.client.packet_loss", Unit: "1", Kind: Gauge,
		Help: "Recent share of packets lost on multiplexed connections.",
		read: func(o *origin, put emit) { put("", o.Loss) },
	}, {
		Prom: "queue_seconds_total", OTel: "evenkeel.client.queue_time", Unit: "s",
		Help: "Time that requests spent waiting for a connection.",
		read: func(o *origin, put emit) { put("", o.QueueTime.Seconds()) },
	}, {
		Prom: "handshakes_total", OTel: "evenkeel.client.handshakes", Unit: "{handshake}",
		Help:  "Completed TLS handshakes.",
		Label: "kind", Attribute: "evenkeel.handshake.kind",
		read: func(o *origin, put emit) {
			put("full", float64(o.FullHandshakes))
			put("resumed", float64(o.ResumedHandshakes))
		},
	}, {
		Prom: "closes_total", OTel: "evenkeel.client.closes", Unit: "{connection}",
		Help:  "Ended connections by reason.",
		Label: "reason", Attribute: "evenkeel.close.reason",
		read: func(o *origin, put emit) {
			for reason, n := range o.Closes {
				put(reason, float64(n))
			}
		},
	}, {
		Prom: "salvages_total", OTel: "evenkeel.client.salvages", Unit: "{salvage}",
		Help:  "Tries to save the connection of an abandoned exchange.",
		Label: "result", Attribute: "evenkeel.salvage.result",
		read: func(o *origin, put emit) {
			put("saved", float64(o.Salvages))
			put("failed", float64(o.SalvagesFailed))
		},
	}, {
		Prom: "replies_total", OTel: "evenkeel.client.replies", Unit: "{reply}",
		Help:  "Replies by status class.",
		Label: "class", Attribute: "evenkeel.status.class",
		read: func(o *origin, put emit) {
			put("5xx", 0) // A series that began with the outage would hide its first replies from a rate.
			for class, n := range o.Replies {
				put(class, float64(n))
			}
		},
	}, {
		Prom: "failures_total", OTel: "evenkeel.client.failures", Unit: "{failure}",
		Help:  "Errors in place of a reply, by cause.",
		Label: "cause", Attribute: "error.type",
		read: func(o *origin, put emit) {
			for cause, n := range o.Failures {
				put(string(cause), float64(n))
			}
		},
	}, {
		Prom: "address_error_ratio", OTel: "evenkeel.client.address_errors", Unit: "1", Kind: Gauge,
		Help:  "Recent share of an address's attempts that failed or got a 5xx or 429.",
		Label: "address", Attribute: "evenkeel.address",
		read: func(o *origin, put emit) {
			for _, a := range o.Addresses {
				put(a.Addr, a.ErrorRate)
			}
		},
	},
	HeadBuckets, HeadCount, HeadSum,
	count("requests", "{request}", "Requests made.", func(o *origin) uint64 { return o.Requests }),
	count("queued_requests", "{request}", "Finished waits for a connection.", func(o *origin) uint64 { return o.Queued }),
	count("shed_requests", "{request}", "Waits for a connection that were ended early in an overload.", func(o *origin) uint64 { return o.Shed }),
	count("dials", "{dial}", "Connection set-ups begun.", func(o *origin) uint64 { return o.Dials }),
	count("dial_errors", "{dial}", "Connection set-ups that failed.", func(o *origin) uint64 { return o.DialErrors }),
	count("retries", "{retry}", "Attempts after a failed one.", func(o *origin) uint64 { return o.Retries }),
	count("retries_denied", "{retry}", "Retries that the budget did not allow.", func(o *origin) uint64 { return o.RetriesDenied }),
	count("hedges", "{hedge}", "Second copies of a request sent.", func(o *origin) uint64 { return o.Hedges }),
	count("hedges_won", "{hedge}", "Second copies that were answered first.", func(o *origin) uint64 { return o.HedgesWon }),
	count("ejections", "{ejection}", "Times that an address was set aside.", func(o *origin) uint64 { return o.Ejections }),
	count("nudges", "{nudge}", "PINGs sent to expose a lost packet.", func(o *origin) uint64 { return o.Nudges }),
	count("window_stalls", "{request}", "Request bodies that waited for the server's window.", func(o *origin) uint64 { return o.WindowStalls }),
}

// count describes a counter with no dimension of its own.
func count(name, unit, help string, field func(*origin) uint64) *Metric {
	return &Metric{
		Prom: name + "_total", OTel: "evenkeel.client." + name, Unit: unit, Help: help,
		read: func(o *origin, put emit) { put("", float64(field(o))) },
	}
}
