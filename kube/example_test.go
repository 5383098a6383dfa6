package kube_test

import (
	"log"
	"net/http"
	"os"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/kube"
)

func Example() {
	cluster, err := kube.InCluster()
	if err != nil {
		log.Panic(err)
	}
	orders, err := cluster.Watch(kube.Service{Name: "orders", Namespace: "shop", Port: "http"})
	if err != nil {
		log.Panic(err)
	}
	defer orders.Close()

	resolver := kube.Resolver{"orders.shop": orders}
	client := &http.Client{Transport: &evenkeel.Transport{Resolver: resolver, PreferAddr: resolver.InZone(os.Getenv("ZONE"))}}
	resp, err := client.Get("http://orders.shop/orders/17")
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
}
