package link

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// RerunInUserNamespace lets a user other than root have a link, where the
// system allows unprivileged user namespaces. It runs this program again, with
// the same arguments, in a namespace of its own, and returns the exit status,
// which the caller should exit with. The end of ctx interrupts that program.
//
// If that is needless or not allowed, reran is false, and the caller goes on.
func RerunInUserNamespace(ctx context.Context) (status int, reran bool) {
	if os.Geteuid() == 0 || Check() == nil { // The rerun is root in its namespace.
		return 0, false
	}
	self, err := os.Executable()
	if err != nil {
		return 0, false
	}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	_ = cmd.Run()
	if cmd.ProcessState == nil {
		return 0, false
	}
	status = cmd.ProcessState.ExitCode()
	if status < 0 { // A signal killed it.
		status = 1
	}
	return status, true
}
