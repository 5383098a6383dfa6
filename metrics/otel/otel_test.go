package otel_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/metricstest"
	"evenkeel.example/evenkeel/metrics/otel"
)

// collect returns every point as "kind name unit attributes" and its value.
func collect(t *testing.T, r sdk.Reader) map[string]float64 {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := r.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	all := make(map[string]float64)
	sum := map[bool]string{true: "counter", false: "updown"}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(all, sum[d.IsMonotonic], m, d.DataPoints)
			case metricdata.Sum[float64]:
				addPoints(all, sum[d.IsMonotonic], m, d.DataPoints)
			case metricdata.Gauge[float64]:
				addPoints(all, "gauge", m, d.DataPoints)
			default:
				t.Errorf("%s is a %T", m.Name, d)
			}
		}
	}
	return all
}

func addPoints[N int64 | float64](all map[string]float64, kind string, m metricdata.Metrics, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		all[fmt.Sprint(kind, " ", m.Name, " ", m.Unit, " ", p.Attributes.Encoded(attribute.DefaultEncoder()))] = float64(p.Value)
	}
}

// Dashboards depend on every name and attribute here.
func TestNamesAndValues(t *testing.T) {
	reader := sdk.NewManualReader()
	registration, err := otel.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), metricstest.Of(metricstest.Full()))
	if err != nil {
		t.Fatal(err)
	}
	common := []string{
		"evenkeel.proxy=http://egress.example:3128", "evenkeel.transport=default",
		"server.address=api.example", "server.port=443", "url.scheme=https",
	}
	got := make(map[string]float64)
	for key, value := range collect(t, reader) {
		for _, attr := range common {
			if !strings.Contains(key, attr) {
				t.Errorf("%s lacks %s", key, attr)
			}
			key = strings.Replace(key, attr, "", 1)
		}
		got[strings.TrimSpace(strings.ReplaceAll(key, ",", ""))] = value
	}
	want := map[string]float64{
		"updown http.client.open_connections {connection} http.connection.state=idle":         4,
		"updown http.client.open_connections {connection} http.connection.state=active":       18,
		"updown evenkeel.client.in_flight_requests {request}":                                 8,
		"updown evenkeel.client.connections {connection} evenkeel.connection.state=dialing":   3,
		"updown evenkeel.client.connections {connection} evenkeel.connection.state=idle":      4,
		"updown evenkeel.client.connections {connection} evenkeel.connection.state=active":    5,
		"updown evenkeel.client.connections {connection} evenkeel.connection.state=salvaging": 6,
		"updown evenkeel.client.connections {connection} evenkeel.connection.state=draining":  7,
		"updown evenkeel.client.waiting_requests {request}":                                   9,
		"updown evenkeel.client.addresses {address} evenkeel.address.state=healthy":           2,
		"updown evenkeel.client.addresses {address} evenkeel.address.state=ejected":           1,
		"gauge evenkeel.client.rtt s":                                                    0.02,
		"gauge evenkeel.client.packet_loss 1":                                            0.03,
		"counter evenkeel.client.queue_time s":                                           1.5,
		"counter evenkeel.client.requests {request}":                                     100,
		"counter evenkeel.client.queued_requests {request}":                              101,
		"counter evenkeel.client.dials {dial}":                                           102,
		"counter evenkeel.client.dial_errors {dial}":                                     103,
		"counter evenkeel.client.handshakes {handshake} evenkeel.handshake.kind=full":    104,
		"counter evenkeel.client.handshakes {handshake} evenkeel.handshake.kind=resumed": 105,
		"counter evenkeel.client.closes {connection} evenkeel.close.reason=peer_closed":  106,
		"counter evenkeel.client.closes {connection} evenkeel.close.reason=max_age":      107,
		"counter evenkeel.client.salvages {salvage} evenkeel.salvage.result=saved":       108,
		"counter evenkeel.client.salvages {salvage} evenkeel.salvage.result=failed":      109,
		"counter evenkeel.client.retries {retry}":                                        110,
		"counter evenkeel.client.retries_denied {retry}":                                 111,
		"counter evenkeel.client.hedges {hedge}":                                         112,
		"counter evenkeel.client.hedges_won {hedge}":                                     113,
		"counter evenkeel.client.ejections {ejection}":                                   114,
		"counter evenkeel.client.nudges {nudge}":                                         115,
		"counter evenkeel.client.shed_requests {request}":                                117,
		"counter evenkeel.client.window_stalls {request}":                                116,
		"counter evenkeel.client.replies {reply} evenkeel.status.class=2xx":              118,
		"counter evenkeel.client.replies {reply} evenkeel.status.class=5xx":              119,
		"counter evenkeel.client.failures {failure} error.type=reset":                    120,
		"counter evenkeel.client.time_to_head.bucket {reply} le=0.0025":                  121,
		"counter evenkeel.client.time_to_head.bucket {reply} le=1":                       122,
		"counter evenkeel.client.time_to_head.bucket {reply} le=+Inf":                    237,
		"counter evenkeel.client.time_to_head.count {reply}":                             237,
		"counter evenkeel.client.time_to_head.sum s":                                     12.5,
		"gauge evenkeel.client.address_errors 1 evenkeel.address=192.0.2.1:443":          0,
		"gauge evenkeel.client.address_errors 1 evenkeel.address=192.0.2.2:443":          0,
		"gauge evenkeel.client.address_errors 1 evenkeel.address=192.0.2.3:443":          0.75,
	}
	if !maps.Equal(got, want) {
		for _, key := range slices.Sorted(maps.Keys(got)) {
			t.Log(key, got[key])
		}
		t.Error("the points differ from those wanted")
	}

	if err := registration.Unregister(); err != nil {
		t.Fatal(err)
	}
	if left := collect(t, reader); len(left) > 0 {
		t.Errorf("after Unregister: %v", left)
	}
}

func TestOriginsAsAttributes(t *testing.T) {
	var g metrics.Group
	g.Set("crawl", metricstest.Of(metricstest.Many(0, 130)...))
	g.Set("odd", metricstest.Of(
		evenkeel.OriginStats{Origin: "http://*", Requests: 2},
		evenkeel.OriginStats{Origin: "http://[::1]:81", Requests: 3},
		evenkeel.OriginStats{Origin: "http://[fe80::1%eth0]:81", Requests: 4},
	))
	reader := sdk.NewManualReader()
	if _, err := otel.RegisterGroup(sdk.NewMeterProvider(sdk.WithReader(reader)), &g); err != nil {
		t.Fatal(err)
	}
	got := collect(t, reader)
	for attrs, want := range map[string]float64{
		"crawl,server.address=_OTHER":                                    30,
		"odd,server.address=*,url.scheme=http":                           2,
		"odd,server.address=::1,server.port=81,url.scheme=http":          3,
		"odd,server.address=fe80::1%eth0,server.port=81,url.scheme=http": 4,
	} {
		if v := got["counter evenkeel.client.requests {request} evenkeel.transport="+attrs]; v != want {
			t.Errorf("%s: %v, want %v", attrs, v, want)
		}
	}
}
