package h1

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/sock"
)

// recorded is a conn that keeps what is written to it.
type recorded struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorded) Write(p []byte) (int, error) { return io.MultiWriter(&r.written, r.Conn).Write(p) }

// A sealer makes the records of a TLS 1.2 server, since crypto/tls sends no warnings on request.
type sealer struct {
	aead     cipher.AEAD
	salt     []byte
	sequence uint64
}

// newSealer derives the server's key for AES-128-GCM (RFC 5246, sections 5 and 6.3).
func newSealer(keyLog string, serverHello []byte) *sealer {
	logged := strings.Fields(keyLog)
	clientRandom, master := must(hex.DecodeString(logged[1])), must(hex.DecodeString(logged[2]))
	mac := func(b []byte) []byte {
		h := hmac.New(sha256.New, master)
		h.Write(b)
		return h.Sum(nil)
	}
	seed := slices.Concat([]byte("key expansion"), serverHello[11:43], clientRandom)
	keys := slices.Concat(mac(slices.Concat(mac(seed), seed)), mac(slices.Concat(mac(mac(seed)), seed)))
	return &sealer{aead: must(cipher.NewGCM(must(aes.NewCipher(keys[16:32])))), salt: keys[36:40]}
}

// record makes the next record after Finished (RFC 5288, section 3).
func (s *sealer) record(kind byte, text string) []byte {
	s.sequence++
	number := binary.BigEndian.AppendUint64(nil, s.sequence)
	header := func(length int) []byte { return binary.BigEndian.AppendUint16([]byte{kind, 3, 3}, uint16(length)) }
	sealed := s.aead.Seal(nil, slices.Concat(s.salt, number), []byte(text), slices.Concat(number, header(len(text))))
	return slices.Concat(header(len(number)+len(sealed)), number, sealed)
}

// The Read that gives the last of a record also takes an alert that follows it. Past
// a warning it goes on to decrypt the next record, and keeps that.
func TestReplyHiddenBehindAWarningIsFound(t *testing.T) {
	const alert, data, userCanceled = 21, 23, "\x01\x5a"
	near, far := tcpPair(t)
	raw, tap := sock.Wrap(near), &recorded{Conn: far}
	if raw == near {
		near.Close()
		t.Skip("sockets cannot be polled on this OS")
	}
	var keyLog strings.Builder
	config, serverConfig := tlsConfigs()
	config = config.Clone()
	config.MaxVersion, config.KeyLogWriter, config.ClientSessionCache = tls.VersionTLS12, &keyLog, nil
	config.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}
	client, server := tls.Client(raw, config), tls.Server(tap, serverConfig)
	shaken := make(chan error)
	go func() { shaken <- server.Handshake() }()
	if err, err2 := client.Handshake(), <-shaken; err != nil || err2 != nil {
		t.Fatal(err, err2)
	}
	s := newSealer(keyLog.String(), tap.written.Bytes())
	r := rigOn(t, media[5], exchange.Link{Conn: client, Raw: raw, Ours: true, TLS: new(client.ConnectionState())}, server)

	// The head's read leaves the end of the body in TLS.
	text := strings.Repeat("a", h1wire.SmallestBuffer)
	done := r.start(r.get())
	r.hear()
	reply := s.record(data, fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", statusOK, len(text), text))
	must(far.Write(append(reply, s.record(alert, userCanceled)...)))
	resp := r.answered(<-done)
	must(far.Write(s.record(data, okReply)))
	equal(r, r.readAll(resp.Body), text)
	<-r.released
	equal(r, r.conn.Alive(), false)
}
