package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"

	"evenkeel.example/evenkeel"
)

func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer server.Close()

	client := &http.Client{Transport: &evenkeel.Transport{}}
	defer client.CloseIdleConnections()

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.Copy(os.Stdout, resp.Body)
	// Output: hello
}

func ExampleFrom() {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	old := server.Client().Transport.(*http.Transport) // trusts the server's certificate

	transport := evenkeel.From(old)
	transport.DialContext = nil // a dialer would turn balancing and HTTP/3 off
	defer transport.Close()

	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 404 Not Found
}

func ExampleTransport_retries() {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	transport := &evenkeel.Transport{Retries: 2, MaxPendingPerHost: 1000}
	defer transport.Close()

	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.Status, transport.Stats().Origins[0].Replies)
	// Output: 200 OK map[2xx:1 5xx:1]
}

// A failed POST may be sent again only if the server did not process it.
func ExampleRecord() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	client := &http.Client{Transport: &evenkeel.Transport{}}

	var record evenkeel.Record
	ctx := evenkeel.WithRecord(context.Background(), &record)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("one order"))
	if _, err := client.Do(req); err != nil {
		s := record.Summary()
		fmt.Printf("failed while %s: %s\n", s.Phase, s.Delivery)
	}
	// Output: failed while waiting: maybe processed
}

// The server should stop an expensive query as soon as its caller leaves.
func ExampleWithOptions() {
	ctx, cancel := context.WithCancel(context.Background())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	transport := &evenkeel.Transport{}

	ctx = evenkeel.WithOptions(ctx, evenkeel.Options{DisableSalvage: true})
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	_, err := transport.RoundTrip(req)
	fmt.Println(errors.Is(err, context.Canceled), transport.Stats().Origins[0].Conns.Salvaging)
	// Output: true 0
}

func ExampleTransport_Stats() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	transport := &evenkeel.Transport{}
	defer transport.Close()

	for range 3 {
		if _, err := (&http.Client{Transport: transport}).Head(server.URL); err != nil {
			log.Fatal(err)
		}
	}
	for _, origin := range transport.Stats().Origins {
		fmt.Println("requests:", origin.Requests, "dials:", origin.Dials)
		for _, d := range origin.Decisions {
			if d.Topic == "balancing" {
				fmt.Printf("%s is %s: %s\n", d.Topic, d.Choice, d.Reason)
			}
		}
	}
	// Output:
	// requests: 3 dials: 1
	// balancing is off: the URL names one IP address
}

func ExampleTransport_Warm() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	transport := &evenkeel.Transport{}
	defer transport.Close()

	if err := transport.Warm(context.Background(), server.URL, 4); err != nil {
		log.Fatal(err)
	}
	fmt.Println("idle connections:", transport.Stats().Origins[0].Conns.Idle)
	// Output: idle connections: 4
}

// services is a Resolver that stands for a discovery system.
type services map[string][]netip.Addr

func (s services) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return s[host], nil
}

func ExampleResolver() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	replica := netip.MustParseAddrPort(server.Listener.Addr().String())

	transport := &evenkeel.Transport{
		Resolver: services{"orders": {replica.Addr()}},
		Proxy:    http.ProxyURL(nil), // a proxy would resolve the name itself
	}
	defer transport.Close()

	resp, err := (&http.Client{Transport: transport}).Head(fmt.Sprintf("http://orders:%d/", replica.Port()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resp.Status, transport.Stats().Origins[0].Addresses[0].State)
	// Output: 404 Not Found healthy
}
