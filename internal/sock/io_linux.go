//go:build (amd64 || arm64) && !race && !msan && !asan

package sock

import (
	"syscall"
	"unsafe"
)

const pollable = true

// rawTransferLimit is the longest transfer that is made without telling the
// scheduler. Such a call cannot block and takes microseconds, which is less than
// it costs to have its processor handed to another thread meanwhile. It cannot
// be preempted either, so longer copies go the usual way.
const rawTransferLimit = 32 << 10

func receive(fd uintptr, p []byte) (int, error) {
	if len(p) > rawTransferLimit {
		return syscall.Read(int(fd), p)
	}
	return rawTransfer(syscall.SYS_RECVFROM, fd, p, syscall.MSG_DONTWAIT)
}

func send(fd uintptr, p []byte) (int, error) {
	if len(p) > rawTransferLimit {
		return syscall.Write(int(fd), p)
	}
	return rawTransfer(syscall.SYS_SENDTO, fd, p, syscall.MSG_DONTWAIT|syscall.MSG_NOSIGNAL)
}

func peek(fd uintptr) error {
	var b [1]byte
	_, err := rawTransfer(syscall.SYS_RECVFROM, fd, b[:], syscall.MSG_DONTWAIT|syscall.MSG_PEEK)
	return err
}

func rawTransfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
