//go:build unix

package admit

import (
	"os"
	"syscall"
	"time"
)

// A pipe is a descriptor that we can make ready, to be woken by the poller.
type pipe struct {
	r, w syscall.RawConn // They keep their files open.
}

// openPipe returns nil if the process is out of descriptors.
func openPipe() *pipe {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	rawR, errR := r.SyscallConn()
	rawW, errW := w.SyscallConn()
	// A deadline cannot be set if the poller did not take r.
	if errR != nil || errW != nil || r.SetReadDeadline(time.Time{}) != nil {
		_, _ = r.Close(), w.Close()
		return nil
	}
	return &pipe{r: rawR, w: rawW}
}

// echo writes a byte and waits for the poller to report it. A plain Read would
// find the byte there and return without queueing.
func (p *pipe) echo() bool {
	written := false
	err := p.r.Read(func(fd uintptr) (done bool) {
		if written {
			_ = readByte(fd) // This only empties the pipe.
			return true
		}
		_ = p.w.Control(func(fd uintptr) { written = writeByte(fd) == nil }) // If it fails, nothing is written.
		return !written
	})
	return written && err == nil
}
