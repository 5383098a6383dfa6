//go:build unix

package admit

import (
	"os"
	"syscall"
	"time"
)

// A pipe is a descriptor that we can make ready, to be woken by the poller.
type pipe struct {
	r, w *os.File
	raw  syscall.RawConn // of r
}

// openPipe returns nil if the process is out of descriptors.
func openPipe() *pipe {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	raw, err := r.SyscallConn()
	if err == nil {
		err = r.SetReadDeadline(time.Time{}) // This fails if the poller did not take r.
	}
	if err != nil {
		_, _ = r.Close(), w.Close()
		return nil
	}
	return &pipe{r: r, w: w, raw: raw}
}

// echo writes a byte and waits for the poller to report it. A plain Read would
// find the byte there and return without queueing.
func (p *pipe) echo() bool {
	var b [1]byte
	written := false
	err := p.raw.Read(func(fd uintptr) (done bool) {
		if written {
			_, _ = syscall.Read(int(fd), b[:]) // This only empties the pipe.
			return true
		}
		_, err := p.w.Write(b[:])
		written = err == nil
		return !written
	})
	return written && err == nil
}
