package soak

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// serveDirectory answers /NAME with the origin's listed addresses, for as long as
// the process runs, and returns its own URL.
func serveDirectory(fleet map[string][]*replica) (directory, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for _, r := range fleet[strings.TrimPrefix(req.URL.Path, "/")] {
			if r.listed.Load() {
				_, _ = io.WriteString(w, r.port.Addr().String()+"\n") // The resolver reports a short answer.
			}
		}
	})}
	go server.Serve(listener) //nolint:errcheck // The resolver reports a missing answer.
	return directory("http://" + listener.Addr().String() + "/"), nil
}

// A directory is the caller's resolver. Replicas differ in port, since only one
// loopback address is sure to exist.
type directory string

// directoryClient keeps nothing open, which would count as the transport's.
var directoryClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func (d directory) LookupEndpoints(ctx context.Context, host string, _ uint16) (addrs []netip.AddrPort, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(d)+host, nil)
	if err != nil {
		return nil, err
	}
	resp, err := directoryClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	lines, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	for line := range strings.FieldsSeq(string(lines)) {
		addr, err := netip.ParseAddrPort(line)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func (directory) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, errors.ErrUnsupported
}
