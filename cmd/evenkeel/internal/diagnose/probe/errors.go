package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Each of these errors is worded to follow the peer's name.
var (
	errNotHTTP   = errors.New("did not answer in HTTP")
	errWantsTLS  = errors.New("expects TLS: use https://")
	errMalformed = errors.New("sent a malformed HTTP reply")
	errHugeHead  = errors.New("sent a reply whose head is over 1 MiB")
	errGoAway    = errors.New("sent GOAWAY before it answered")
)

// noTLSError is a failure after which cleartext is worth a try.
type noTLSError struct {
	error
	loopback bool
}

// badCertificateError keeps what is wrong apart from the whole message.
type badCertificateError struct {
	error
	fault string
}

func isTimeout(err error) bool {
	var ne net.Error
	return errors.As(err, &ne) && ne.Timeout()
}

// isHangUp reports whether the server ended the connection.
func isHangUp(err error) bool {
	var failed *os.SyscallError
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errGoAway) || errors.As(err, &failed)
}

// cause drops the addresses and system call names that wrap a dial's error.
func cause(err error) string {
	var failed *os.SyscallError
	switch {
	case isTimeout(err), errors.Is(err, context.Canceled):
		return "no answer"
	case errors.As(err, &failed):
		return failed.Err.Error()
	}
	return err.Error()
}

func (p *prober) resolveError(err error) error {
	why := "the resolver failed"
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		why = "no such host"
	} else if isTimeout(err) {
		why = "the resolver did not answer"
	}
	return fmt.Errorf("cannot resolve %s: %s%s", p.url.Hostname(), why, p.proxyHint())
}

func (p *prober) connectError(err error, tried []netip.AddrPort) error {
	why := cause(err)
	if isTimeout(err) {
		why = fmt.Sprintf("no answer in %v", p.Timeout)
	}
	failure := fmt.Errorf("cannot connect to %s: %s%s", p.peer(), why, p.proxyHint())
	if p.secure() && p.url.Port() == "" && !isTimeout(err) { // Port 80 may be open.
		return &noTLSError{failure, !slices.ContainsFunc(tried, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() })}
	}
	return failure
}

// behindProxy reports whether the environment names a proxy for the target.
func (t *target) behindProxy() bool {
	proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(&t.url)
	return proxy != nil
}

func (p *prober) proxyHint() string {
	if p.behindProxy() {
		return " (probe connects directly, not through the proxy in the environment)"
	}
	return ""
}

func (p *prober) handshakeError(err error) error {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return p.certificateError(bad)
	}
	plain := func(why string) error {
		return &noTLSError{fmt.Errorf("%s %s", p.peer(), why), p.addr.Addr().IsLoopback()}
	}
	record, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case notTLS && string(record.RecordHeader[:]) == "HTTP/" && !p.schemeGuessed:
		return plain("speaks HTTP without TLS: use http://")
	case notTLS:
		return plain("does not speak TLS")
	case isTimeout(err):
		return plain(fmt.Sprintf("did not finish a TLS handshake in %v", p.Timeout))
	case isHangUp(err):
		return plain("hung up during the TLS handshake")
	}
	return fmt.Errorf("the TLS handshake with %s failed: %s", p.peer(), p.sanitize(err.Error()))
}

func (p *prober) certificateError(bad *tls.CertificateVerificationError) error {
	hint := "--insecure skips the check"
	if isUnknownAuthority(bad) {
		hint = "--ca FILE trusts one, and " + hint
	}
	fault := p.certificateFault(bad)
	return &badCertificateError{fmt.Errorf("bad certificate at %s: %s (%s)", p.peer(), fault, hint), fault}
}

func (p *prober) certificateFault(bad *tls.CertificateVerificationError) string {
	switch leaf := bad.UnverifiedCertificates[0]; {
	case time.Now().After(leaf.NotAfter):
		return "it expired on " + leaf.NotAfter.UTC().Format(time.DateOnly)
	case isUnknownAuthority(bad):
		return "it is signed by an unknown authority"
	}
	return p.sanitize(strings.TrimPrefix(bad.Err.Error(), "x509: "))
}

func isUnknownAuthority(err error) bool { return errors.As(err, new(x509.UnknownAuthorityError)) }

func (p *prober) requestError(err error) error {
	for _, known := range []error{errNotHTTP, errWantsTLS, errMalformed, errHugeHead, errGoAway} {
		if errors.Is(err, known) {
			return fmt.Errorf("%s %w", p.peer(), err)
		}
	}
	switch {
	case isTimeout(err):
		return fmt.Errorf("%s sent no HTTP reply in %v (--timeout waits longer)", p.peer(), p.Timeout)
	case isHangUp(err):
		return fmt.Errorf("%s hung up without a whole HTTP reply", p.peer())
	}
	return fmt.Errorf("the request to %s failed: %s", p.peer(), p.sanitize(err.Error()))
}
