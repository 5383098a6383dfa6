package h2

import (
	"io"
	"net"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

func TestBytesBelowTheMarkStillWakeTheReader(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, server) }()

	client = sock.Wrap(client)
	water := lowWater{set: client.(*sock.Conn).LowWaterSetter()}
	if water.set == nil {
		t.Skip("this kernel is too old for a low-water mark")
	}
	_ = client.SetDeadline(time.Now().Add(20 * time.Second))
	for range 20 {
		water.move(1000)
		_, _ = io.WriteString(client, "x")
		if _, err := client.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
}
