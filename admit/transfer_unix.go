//go:build unix && !linux

package admit

import "syscall"

func writeByte(fd uintptr) error {
	_, err := syscall.Write(int(fd), make([]byte, 1))
	return err
}

func readByte(fd uintptr) error {
	_, err := syscall.Read(int(fd), make([]byte, 1))
	return err
}
