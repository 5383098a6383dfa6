package fleet

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/internal/testcert"
)

// The caller is a child inside the link's namespace, since only there can the
// transport use its own dialer, and so its own socket options.
const urlVariable, trustVariable, dialerVariable = "FLEET_URL", "FLEET_TRUST", "FLEET_USERS_DIALER"

type peerLoss struct {
	http2, usersDialer bool
	// delivered is true if the link is cut after the request has crossed it,
	// so that nothing of ours is left unacknowledged.
	delivered bool
}

func TestARequestWithNoDeadlineOutlivesItsPeerByUnderAMinute(t *testing.T) {
	if url := os.Getenv(urlVariable); url != "" {
		callUntilItFails(t, url)
		return
	}
	t.Parallel()
	var all sync.WaitGroup // The cases only wait, so all may run at once.
	for _, v := range []peerLoss{
		{}, {delivered: true}, {usersDialer: true},
		{http2: true}, {http2: true, delivered: true}, {http2: true, delivered: true, usersDialer: true},
	} {
		caller, cut := v.setUp(t)
		all.Go(func() {
			var out strings.Builder
			caller.Stdout, caller.Stderr = &out, &out
			if err := cut(); err != nil || !strings.Contains(out.String(), "failed after") {
				t.Errorf("%+v: %v\n%s", v, err, &out)
			}
			t.Logf("%+v: %s", v, &out)
		})
	}
	all.Wait()
}

// setUp returns the caller, and a function that runs it and cuts the link.
func (v peerLoss) setUp(t *testing.T) (*exec.Cmd, func() error) {
	network := linktest.New(t, link.Config{Delay: 5 * time.Millisecond})
	l, err := network.B.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	cert, _ := testcert.New(network.B.Addr.String())
	caller := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	caller.Env = append(os.Environ(), urlVariable+"=https://"+l.Addr().String(), fmt.Sprint(dialerVariable, "=", v.usersDialer),
		trustVariable+"="+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw})))
	proceed, err := caller.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	serve(t, l, cert, v.http2, func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		if req.URL.Path == "/ready" {
			return
		}
		time.Sleep(300 * time.Millisecond) // This allows for a delayed ACK, though the test holds without it.
		network.Blackhole(true)
		<-req.Context().Done()
	})
	ready, told, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	caller.ExtraFiles = []*os.File{told}
	return caller, func() error {
		defer ready.Close()
		err := network.A.Do(caller.Start)
		told.Close()
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, ready) // This returns once the caller has its first reply.
		network.Blackhole(!v.delivered)
		proceed.Close()
		return caller.Wait()
	}
}

func callUntilItFails(t *testing.T, url string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(os.Getenv(trustVariable)))
	rt := trusting(t, roots)
	if os.Getenv(dialerVariable) == "true" {
		rt.DialContext = new(net.Dialer).DialContext
	}
	if _, err := post(t.Context(), rt, url+"/ready"); err != nil {
		t.Fatal(err)
	}
	os.NewFile(3, "ready").Close()
	_, _ = io.Copy(io.Discard, os.Stdin)

	ctx, giveUp := context.WithCancel(t.Context())
	defer time.AfterFunc(time.Minute, giveUp).Stop()
	start := time.Now()
	if _, err := post(ctx, rt, url); err == nil || ctx.Err() != nil {
		t.Fatalf("the transport gave no error of its own: %v", err)
	} else {
		fmt.Printf("failed after %v: %v\n", time.Since(start).Round(time.Second), err)
	}
}
