package inbound

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestBindReplacesOnlyADeadSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the test's folder may have too long a name for a socket")
	}
	address := config.Address{Network: "unix", Addr: filepath.Join(t.TempDir(), "s")}
	first, err := Bind(address)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Bind(address); err == nil {
		t.Error("took over a live socket")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	second, err := Bind(address)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
	if err := os.WriteFile(address.Addr, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Bind(address); err == nil {
		t.Error("replaced a regular file")
	}
}
