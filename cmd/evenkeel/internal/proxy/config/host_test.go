package config

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestCheckHost(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the limits on ports and sockets' paths are Linux's")
	}
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ listen, more, want string }{
		{busy.Addr().String(), "access_log: new.log", ""},
		{"unix:a.sock", "access_log: file", ""},
		{"0.0.0.0:0", "admin: 0", ""},
		{"127.0.0.2:8080", "admin: 8080", ""},
		{"0.0.0.0:8080", "admin: 8080", ":2: 127.0.0.1:8080 needs the same port as 0.0.0.0:8080"},
		{"8080", "admin: 'localhost:8080'", ":2: localhost:8080 needs the same port"},
		{"192.0.2.1:8080", "", ":1: 192.0.2.1:8080 cannot be listened at"},
		{"8080", "access_log: missing/a.log", ":2: access_log: no file can be made in"},
		{"8080", "access_log: .", "is a directory"},
		{"8080", "access_log: file/a.log", "not a directory"},
		{"unix:missing/a.sock", "", ":1: no file can be made in"},
		{"unix:file", "", "is not a socket"},
		{"unix:" + strings.Repeat("a", 108), "", "too long for a socket"},
	} {
		parsed, err := Parse(filepath.Join(dir, "p.yaml"), fmt.Appendf(nil, "listeners: [{address: %q, routes: [{respond: {status: 200}}]}]\n%s", c.listen, c.more))
		if err != nil {
			t.Fatal(err)
		}
		if err := parsed.CheckHost(); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	left, _ := os.ReadDir(dir)
	if kept, _ := os.ReadFile(filepath.Join(dir, "file")); len(left) != 1 || string(kept) != "kept" {
		t.Errorf("the check left %v, and %q in the log", left, kept)
	}
}
