package prom_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/prom"
)

func ExampleNewCollector() {
	transport := &evenkeel.Transport{}
	prometheus.MustRegister(prom.NewCollector(transport))
	http.Handle("/metrics", promhttp.Handler())
}

// A name's counters go on when its transport is replaced.
func ExampleNewGroupCollector() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	var group metrics.Group
	registry := prometheus.NewRegistry()
	registry.MustRegister(prom.NewGroupCollector(&group))

	for range 2 {
		transport := &evenkeel.Transport{}
		defer transport.Close()
		group.Set("orders", transport)

		resp, err := (&http.Client{Transport: transport}).Get(server.URL)
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() == "evenkeel_client_requests_total" {
			fmt.Println(f.GetName(), f.Metric[0].Counter.GetValue())
		}
	}
	// Output: evenkeel_client_requests_total 2
}
