package debug_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/debug"
)

func ExampleHandler() {
	transport := &evenkeel.Transport{}

	mux := http.NewServeMux()
	mux.Handle("/debug/evenkeel", debug.Handler(transport))
	admin := httptest.NewServer(mux) // a private port
	defer admin.Close()

	resp, err := http.Get(admin.URL + "/debug/evenkeel")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, resp.Header.Get("Content-Type"))
	// Output: 200 OK text/html; charset=utf-8
}
