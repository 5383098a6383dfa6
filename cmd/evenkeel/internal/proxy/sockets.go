package proxy

import (
	"fmt"
	"net"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// sockets are what a listener needs and does not have yet. Either may be nil.
type sockets struct {
	stream net.Listener
	quic   *inbound.QUICSocket
}

func (s sockets) close() {
	if s.stream != nil {
		s.stream.Close()
	}
	if s.quic != nil {
		s.quic.Close()
	}
}

// anyPortTries allows for the system's choosing a TCP port whose number is taken in UDP.
const anyPortTries = 5

// bind opens the sockets that a listener lacks.
func (s *Server) bind(l config.Listener, material config.Material) (fresh sockets, err error) {
	if p := s.ports[l.Address]; p != nil {
		if l.HTTP3.On && !p.HasQUIC() {
			fresh.quic, err = bindQUIC(p.Addr(), material)
		}
		return fresh, err
	}
	for try := 1; ; try++ {
		fresh.stream, err = s.options.bind(l.Address)
		if err != nil || !l.HTTP3.On {
			return fresh, err
		}
		fresh.quic, err = bindQUIC(fresh.stream.Addr(), material)
		if err == nil {
			return fresh, nil
		}
		fresh.close()
		if try == anyPortTries || !strings.HasSuffix(l.Address.Addr, ":0") {
			return sockets{}, err
		}
	}
}

func bindQUIC(beside net.Addr, material config.Material) (*inbound.QUICSocket, error) {
	socket, err := inbound.BindQUIC(beside, material)
	if err != nil {
		return nil, fmt.Errorf("http3: %w", err)
	}
	return socket, nil
}
