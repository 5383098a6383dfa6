// This is a user's program, which calls its own server once.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/admit"
)

func main() {
	server := httptest.NewServer(admit.Handler(http.NotFoundHandler()))
	defer server.Close()
	transport := &evenkeel.Transport{}
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.StatusCode, transport.Stats().Origins[0].Dials)
}
