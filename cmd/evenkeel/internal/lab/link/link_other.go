//go:build !linux

package link

import (
	"context"
	"fmt"
)

var errNotLinux = fmt.Errorf("%w: it needs Linux; use a virtual machine, or a container run with --cap-add NET_ADMIN --cap-add SYS_ADMIN --device /dev/net/tun", ErrUnavailable)

func (l *Link) open() error { return errNotLinux }

// Do runs f inside the host, on Linux.
func (h *Host) Do(func() error) error { return errNotLinux }

// RerunInUserNamespace does nothing, except on Linux.
func RerunInUserNamespace(context.Context) (status int, reran bool) { return 0, false }
