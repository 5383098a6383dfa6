package load

import (
	"net/http"

	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel/h3"
)

// These clients speak HTTP/3.
var (
	// WithHTTP3 is [Evenkeel] with the one line that adds it.
	WithHTTP3 = withHTTP3("evenkeel-h3")
	// AlwaysHTTP3 uses it even where TCP would be chosen.
	AlwaysHTTP3 = withHTTP3("evenkeel-h3-always", h3.Always())
	// QUICGo is quic-go's own client, which speaks nothing else.
	QUICGo = NewTransportClient("quic-go", func(s Setup) http.RoundTripper {
		return &http3.Transport{TLSClientConfig: s.TLS()}
	})
)

func withHTTP3(name string, options ...h3.Option) Client {
	return NewTransportClient(name, func(s Setup) http.RoundTripper {
		t := zeroValue(s)
		t.HTTP3 = h3.New(options...)
		return t
	})
}
