package telemetry

import (
	"net"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

const (
	// A socket is replaced after socketLife, so as to follow the server's name.
	socketLife = 30 * time.Second
	// datagramWait bounds a lookup or a write, and is the pause after a failed lookup.
	datagramWait = 2 * time.Second
)

// datagrams writes to a server that need not be there yet. The client's own writer
// looks a name up only once, and fails to start if that fails.
type datagrams struct {
	to config.Address

	mu      sync.Mutex // It guards the fields below, as the client writes from two goroutines at its end.
	conn    net.Conn   // It is nil until a dial has succeeded.
	renewAt time.Time
}

func (d *datagrams) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !time.Now().Before(d.renewAt) {
		if err := d.renew(); err != nil && d.conn == nil {
			return 0, err
		}
	}
	if d.conn == nil {
		return len(p), nil // The failure to dial has been reported.
	}
	_ = d.conn.SetWriteDeadline(time.Now().Add(datagramWait)) // It fails only if it is closed.
	n, err := d.conn.Write(p)
	if err != nil && d.to.Network == "unixgram" {
		d.renewAt = time.Time{} // A server that has restarted has a new socket.
	}
	return n, err
}

func (d *datagrams) renew() error {
	conn, err := net.DialTimeout(d.to.Network, d.to.Addr, datagramWait)
	if err != nil {
		d.renewAt = time.Now().Add(datagramWait)
		return err
	}
	if d.conn != nil {
		d.conn.Close()
	}
	d.conn, d.renewAt = conn, time.Now().Add(socketLife)
	return nil
}

func (d *datagrams) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn == nil {
		return nil
	}
	return d.conn.Close()
}
