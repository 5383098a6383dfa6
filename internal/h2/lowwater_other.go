//go:build !linux

package h2

import "net"

func lowWaterSetter(net.Conn) func(int) { return nil }
