package sockets

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// readInNamespace reads a network setting as the process at procDir sees it.
// Without the privilege to enter its namespace, the result is our own setting.
func readInNamespace(procDir, path string) (text []byte, err error) {
	theirs, err := os.Open(procDir + "/ns/net")
	if err != nil {
		return os.ReadFile(path)
	}
	defer theirs.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		ours, openErr := os.Open("/proc/thread-self/ns/net")
		if openErr == nil {
			defer ours.Close()
		}
		entered := openErr == nil && unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET) == nil
		text, err = os.ReadFile(path)
		// This may be the main thread, which /proc/self describes, so go back.
		// A thread that cannot stays locked, and is never used again.
		if !entered || unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return text, err
}
