package otel_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/otel"
)

func ExampleRegister() {
	reader := sdk.NewManualReader() // a program would use an exporter's
	transport := &evenkeel.Transport{}
	defer transport.Close()
	if _, err := otel.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), transport); err != nil {
		log.Fatal(err)
	}

	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := (&http.Client{Transport: transport}).Head(server.URL); err != nil {
		log.Fatal(err)
	}

	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		log.Fatal(err)
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Name == "evenkeel.client.dials" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	// Output: evenkeel.client.dials 1
}
