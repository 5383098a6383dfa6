package h3_test

import (
	"fmt"
	"log"
	"net/http"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/h3"
)

func ExampleNew() {
	client := &http.Client{Transport: &evenkeel.Transport{HTTP3: h3.New()}}
	defer client.CloseIdleConnections()
}

// An origin that sends no Alt-Svc header can be named.
func ExampleOrigin() {
	known, err := h3.Origin("https://api.example.com")
	if err != nil {
		log.Fatal(err)
	}
	transport := &evenkeel.Transport{HTTP3: h3.New(known)}
	defer transport.Close()

	_, err = h3.Origin("api.example.com")
	fmt.Println(err)
	// Output: h3: origin "api.example.com" is not of the form https://host[:port]
}
