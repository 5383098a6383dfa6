package config

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
)

const defaultStatsDPort = 8125

func decodeStatsD(target *Address) func(node) {
	return func(n node) { n.fields(required("address", value(target, n.d.parseStatsDAddress))) }
}

// parseStatsDAddress reads a place to send datagrams to.
func (d *decoder) parseStatsDAddress(s string) (Address, error) {
	text := strings.TrimPrefix(s, "udp://")
	if a, err := parseAddress(text); err == nil && a.Network == "unix" {
		path, err := d.path(a.Addr)
		return Address{"unixgram", path}, err
	}
	if barePort.MatchString(text) {
		text = "127.0.0.1:" + strings.TrimPrefix(text, ":")
	}
	to, err := parseHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf("%q is not an address for datagrams; write host:port, as in 127.0.0.1:8125, or unix:/path", truncate(s))
	}
	return Address{"udp", net.JoinHostPort(to.Host, strconv.Itoa(int(cmp.Or(to.Port, defaultStatsDPort))))}, nil
}
