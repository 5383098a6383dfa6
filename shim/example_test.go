package shim_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/shim"
)

func ExampleFrom() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	transport, handle := shim.From(nil, func(t *evenkeel.Transport) { t.Hedge = true })
	client := &http.Client{Transport: transport}
	client.Transport.(*http.Transport).DisableCompression = true // A library may do this.

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println("requests through Evenkeel:", handle.Stats().Origins[0].Requests)
	// Output: requests through Evenkeel: 1
}
