package sock

import (
	"encoding/binary"
	"syscall"
)

// SilentAfterRecord reports that the last Read gave exactly one record of TLS, and
// that neither a byte nor an end has come since. TLS on top of c then holds nothing
// that it has not decrypted. It is for a Turn, where true counts as ErrWouldBlock.
func (c *Conn) SilentAfterRecord() bool { return c.oneRecord && peek(c.fd) == syscall.EAGAIN }

// isOneRecord knows records of application data (RFC 8446, section 5.2).
func isOneRecord(b []byte) bool {
	const start, header = "\x17\x03\x03", 5
	return len(b) > header && string(b[:len(start)]) == start && int(binary.BigEndian.Uint16(b[len(start):])) == len(b)-header
}
