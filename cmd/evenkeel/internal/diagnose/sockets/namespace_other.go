//go:build !linux

package sockets

import "errors"

func readInNamespace(_, _ string) ([]byte, error) { return nil, errors.ErrUnsupported }
