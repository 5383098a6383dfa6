package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

// An idleCrowd is connections to one proxy, of which few are in use at a time.
type idleCrowd struct {
	request *http.Request
	timeout time.Duration

	mu    sync.Mutex // It guards conns while they are added.
	conns []net.Conn
}

// fewAtATime calls f for each number below n, until one call fails.
func fewAtATime(n int, f func(i int) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(lab.Workers)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}

// add makes n more connections, and a request on each.
func (c *idleCrowd) add(ctx context.Context, n int) error {
	dialer := net.Dialer{Timeout: c.timeout, KeepAlive: -1}
	return fewAtATime(n, func(int) error {
		conn, err := dialer.DialContext(ctx, "tcp", c.request.URL.Host)
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.conns = append(c.conns, conn)
		c.mu.Unlock()
		return c.ask(conn)
	})
}

func (c *idleCrowd) ask(conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	if err := c.request.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), c.request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the reply was %s", resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// countDropped asks again on each connection, and returns one of the errors. Once
// a request has timed out, those not yet sent count as dropped, so that the run ends.
func (c *idleCrowd) countDropped() (n int, why error) {
	n = len(c.conns)
	var mu sync.Mutex // It guards n and why.
	timedOut := fewAtATime(n, func(i int) error {
		err := c.ask(c.conns[i])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			n--
		}
		why = cmp.Or(why, err)
		return nil
	})
	return n, cmp.Or(why, timedOut)
}

func (c *idleCrowd) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}
