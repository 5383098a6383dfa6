package dial

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// causeOf names a failure. step is the cause that stands for the step that
// failed, and is the answer unless the error's type says more.
func causeOf(step exchange.Cause, err error) exchange.Cause {
	_, lookup := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
		return exchange.CauseDescriptors
	case lookup:
		return exchange.CauseDNS
	case message.IsTimeout(err):
		return exchange.CauseConnectTimeout
	case certificate:
		return exchange.CauseCertificate
	case step == exchange.CauseTLS && HungUp(err):
		return exchange.CauseReset
	}
	return step
}

// HungUp reports whether it was the conn beneath TLS that failed.
func HungUp(err error) bool {
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return exchange.IOCause(err) == exchange.CauseReset
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
