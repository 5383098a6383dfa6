package sockets

import (
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

// guardedProc is a process's directory in which some paths cannot be read.
type guardedProc struct {
	fstest.MapFS
	errs map[string]error
}

func (p guardedProc) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := p.errs[name]; err != nil {
		return nil, err
	}
	return p.MapFS.ReadDir(name)
}

func (p guardedProc) ReadLink(name string) (string, error) {
	if err := p.errs[name]; err != nil {
		return "", err
	}
	return p.MapFS.ReadLink(name)
}

func TestUnreadableDescriptorsAreAnError(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's signals")
	}
	links := fstest.MapFS{
		"fd/0": {Mode: fs.ModeSymlink, Data: []byte("/dev/null")},
		"fd/3": {Mode: fs.ModeSymlink, Data: []byte("socket:[31]")},
		"fd/4": {Mode: fs.ModeSymlink, Data: []byte("socket:[41]")},
	}
	for _, c := range []struct {
		path string
		err  error
		want string
	}{
		{"fd", syscall.EACCES, "CAP_DAC_READ_SEARCH"},
		{"fd", syscall.ENOENT, "/proc hides"},
		{"fd/4", syscall.EACCES, "CAP_SYS_PTRACE"},
		{"fd/0", syscall.EPERM, "CAP_SYS_PTRACE"},
		{"fd/3", syscall.EIO, syscall.EIO.Error()},
	} {
		err := addHeld(map[uint64]bool{}, guardedProc{links, map[string]error{c.path: c.err}}, os.Getpid())
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v: got %v, want %q", c.path, c.err, err, c.want)
		}
	}

	held := map[uint64]bool{}
	err := addHeld(held, guardedProc{links, map[string]error{"fd/3": syscall.ENOENT}}, os.Getpid())
	if err != nil || len(held) != 1 || !held[41] {
		t.Errorf("with a descriptor closed meanwhile: got %v, %v", held, err)
	}
}
