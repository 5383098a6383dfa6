// This service has pinned gRPC, OpenTelemetry and Prometheus, and does not use
// Evenkeel yet.
package main

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc"
)

func main() {
	prometheus.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "orders_total"}))
	fmt.Println(grpc.Version, otel.Version())
}
