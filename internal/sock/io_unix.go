//go:build unix && !(linux && (amd64 || arm64) && !race && !msan && !asan)

package sock

import "syscall"

const pollable = true

// Linux uses these too under a sanitizer, which learns from package syscall
// what memory was touched, and that a write happens before the peer's read.

func receive(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

func send(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }

func peek(fd uintptr) error {
	var b [1]byte
	_, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK)
	return err
}
