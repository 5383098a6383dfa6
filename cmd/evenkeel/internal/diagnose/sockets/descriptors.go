package sockets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// addHeld adds to held the inodes of the sockets that a process has open. proc is
// its directory under /proc. Package procfs is of no use here, since it passes
// over a descriptor that it may not read.
func addHeld(held map[uint64]bool, proc fs.FS, pid int) error {
	entries, err := fs.ReadDir(proc, "fd")
	switch {
	case errors.Is(err, fs.ErrNotExist) && !exists(pid):
		return fmt.Errorf("there is no process %d", pid)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("/proc hides process %d: run as its user, or with CAP_SYS_PTRACE", pid)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no right to list the descriptors of process %d: run as its user, or with CAP_DAC_READ_SEARCH and CAP_SYS_PTRACE", pid)
	case err != nil:
		return fmt.Errorf("cannot list the descriptors of process %d: %w", pid, err)
	}
	for _, entry := range entries {
		target, err := fs.ReadLink(proc, "fd/"+entry.Name())
		switch {
		case errors.Is(err, fs.ErrNotExist): // It has been closed since the listing.
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("no right to read the descriptors of process %d: that takes CAP_SYS_PTRACE (in Docker, --cap-add SYS_PTRACE), "+
				"or the process's own user, group and capabilities", pid)
		case err != nil:
			return fmt.Errorf("cannot read the descriptors of process %d: %w", pid, err)
		}
		if number, ok := strings.CutPrefix(target, "socket:["); ok {
			if inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64); err == nil {
				held[inode] = true
			}
		}
	}
	return nil
}

// exists asks the kernel, which knows of processes that /proc does not show.
func exists(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // It only frees a handle.
	err = process.Signal(syscall.Signal(0))
	return err == nil || errors.Is(err, fs.ErrPermission)
}
