//go:build !unix

package sock

import "errors"

// Sockets here do not fail for want of data, they wait: so Wrap makes no Conn.
const pollable = false

func receive(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func send(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func peek(uintptr) error { return errors.ErrUnsupported }
