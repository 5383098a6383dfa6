package probe

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// tlsConfig reads the files that the options name.
func (o Options) tlsConfig(serverName string) (config *tls.Config, err error) {
	config = &tls.Config{ServerName: serverName, InsecureSkipVerify: o.Insecure}
	if o.CAFile != "" {
		if config.RootCAs, err = readRoots(o.CAFile); err != nil {
			return nil, err
		}
	}
	if o.CertFile == "" && o.KeyFile != "" {
		return nil, errors.New("--key needs --cert")
	}
	if o.CertFile != "" {
		pair, err := readKeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readFile reads the file that a flag names.
func readFile(flag, path string) ([]byte, error) {
	const maxSize = 8 << 20 // This is forty times a system's whole bundle.
	f, err := os.Open(path)
	if err != nil {
		return nil, fileError(flag, path, errors.Unwrap(err))
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return nil, fileError(flag, path, errors.Unwrap(err))
	}
	if len(data) > maxSize {
		return nil, fileError(flag, path, errors.New("it is over 8 MiB"))
	}
	return data, nil
}

func fileError(flag, path string, err error) error {
	return fmt.Errorf("%s %s: %w", flag, diagnose.Clean(path), err)
}

func withoutBOM(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\uFEFF"), nil) }

// readRoots reads certificates in PEM or DER.
func readRoots(path string) (*x509.CertPool, error) {
	data, err := readFile("--ca", path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if cert, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(cert)
	} else if !roots.AppendCertsFromPEM(withoutBOM(data)) {
		return nil, fileError("--ca", path, errors.New("it holds no certificate in PEM or DER form"))
	}
	return roots, nil
}

// readKeyPair reads PEM. Without a keyPath, the key is in the certificate's file.
func readKeyPair(certPath, keyPath string) (pair tls.Certificate, err error) {
	cert, err := readFile("--cert", certPath)
	if err != nil {
		return pair, err
	}
	key, keyFlag := cert, "--cert"
	if keyPath != "" {
		keyFlag = "--key"
		if key, err = readFile(keyFlag, keyPath); err != nil {
			return pair, err
		}
	}
	pair, err = tls.X509KeyPair(withoutBOM(cert), withoutBOM(key))
	switch {
	case err == nil:
		return pair, nil
	case !bytes.Contains(cert, []byte("BEGIN CERTIFICATE")):
		return pair, fileError("--cert", certPath, errors.New("it holds no certificate in PEM form; openssl converts DER and PKCS #12"))
	case !bytes.Contains(key, []byte("PRIVATE KEY")):
		err = errors.New("it holds no private key in PEM form; name the key's file with --key")
	case bytes.Contains(key, []byte("ENCRYPTED")):
		err = errors.New("the key is encrypted; openssl pkey decrypts it")
	}
	return pair, fileError(keyFlag, cmp.Or(keyPath, certPath), err)
}

// clientCertificate answers the server's request for one. It is sent even if the
// server lists other authorities, so that a refusal is the server's own.
func (p *prober) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	p.askedForCertificate.Store(true)
	if len(p.tls.Certificates) == 0 {
		return new(tls.Certificate), nil
	}
	return &p.tls.Certificates[0], nil
}

// clientCertificateHint says what may lie behind a refusal, if the server asked for one.
func (p *prober) clientCertificateHint() string {
	const asked = "the server asked for a client certificate"
	switch {
	case !p.askedForCertificate.Load():
		return ""
	case p.forCheck:
		return asked
	case len(p.tls.Certificates) == 0:
		return asked + ": give one with --cert and --key"
	}
	if leaf := p.tls.Certificates[0].Leaf; leaf != nil && time.Now().After(leaf.NotAfter) {
		return asked + ", and the one in --cert expired on " + leaf.NotAfter.UTC().Format(time.DateOnly)
	}
	return asked + ", and may not accept the one in --cert"
}
