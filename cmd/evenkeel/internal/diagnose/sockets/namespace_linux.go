package sockets

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// readInNamespace reads a network setting as the process at procDir sees it.
func readInNamespace(procDir, path string) (text []byte, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var leave func() error
		leave, err = enterNamespace(procDir + "/ns/net")
		if err == nil {
			text, err = os.ReadFile(path)
			// This may be the main thread, which /proc/self describes, so go back.
			// A thread that cannot stays locked, and is never used again.
			if leave() != nil {
				return
			}
		}
		runtime.UnlockOSThread()
	}()
	<-done
	return text, err
}

// enterNamespace moves this thread to a network namespace. It needs no privilege
// if the thread is there already.
func enterNamespace(path string) (leave func() error, err error) {
	const own = "/proc/thread-self/ns/net"
	from, _ := os.Readlink(own) // A kernel without namespaces has neither link.
	if to, _ := os.Readlink(path); to == from {
		return func() error { return nil }, nil
	}
	theirs, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	ours, err := os.Open(own)
	if err != nil {
		return nil, err
	}
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err != nil {
		ours.Close()
		return nil, fmt.Errorf("entering the process's network namespace takes CAP_SYS_ADMIN, so run with that or inside the namespace: %w", err)
	}
	return func() error {
		defer ours.Close()
		return unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET)
	}, nil
}
