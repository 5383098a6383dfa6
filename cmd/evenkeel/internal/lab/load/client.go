package load

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"time"
)

// A Client names a way to make requests.
type Client string

// These are written only while packages are initialised.
var (
	senders    = map[Client]func(*Plan) (Sender, error){}
	transports = map[Client]func(Setup) http.RoundTripper{}
)

// NewClient defines a client. Call it to initialise a package-level variable,
// so that the caller's process knows the client too.
func NewClient(name string, newSender func(*Plan) (Sender, error)) Client {
	if senders[Client(name)] != nil {
		panic("load: two clients are named " + name)
	}
	senders[Client(name)] = newSender
	return Client(name)
}

// NewTransportClient is [NewClient] for an http.RoundTripper.
func NewTransportClient(name string, newTransport func(Setup) http.RoundTripper) Client {
	transports[Client(name)] = newTransport
	return NewClient(name, func(p *Plan) (Sender, error) { return newRoundTripSender(p, newTransport(p.Setup)) })
}

// Transport makes the transport of a client from [NewTransportClient], for use
// in a middle tier.
func (c Client) Transport(s Setup) http.RoundTripper { return transports[c](s) }

// Setup is what every client is told about the server.
type Setup struct {
	// Trust holds the certificates to trust, as PEM. Empty means the system's.
	Trust []byte
	// Insecure skips the check of the server's certificate.
	Insecure bool
	// Answers, if any, stand in for DNS. They are in order of time.
	Answers []Answer

	elapsed func() time.Duration // It counts from the run's start, and is nil outside a caller.
	dialed  func()
}

// TLS returns a new configuration with nothing in it but whom to trust.
func (s Setup) TLS() *tls.Config {
	config := &tls.Config{InsecureSkipVerify: s.Insecure}
	if len(s.Trust) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(s.Trust)
	}
	return config
}

// idleClient does nothing, so that a run with it shows the generator's cost.
var idleClient = NewTransportClient("idle", func(Setup) http.RoundTripper {
	return idleTransport{&http.Response{StatusCode: http.StatusOK, Body: http.NoBody}}
})

type idleTransport struct{ reply *http.Response }

func (t idleTransport) RoundTrip(*http.Request) (*http.Response, error) { return t.reply, nil }
