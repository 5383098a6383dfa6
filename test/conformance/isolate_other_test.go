//go:build !linux

package conformance

import "syscall"

// isolation is nil, as only Linux has network namespaces.
func isolation() *syscall.SysProcAttr { return nil }
