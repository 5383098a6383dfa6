package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// A Cluster says how to reach an API server. [InCluster] returns a pod's own.
type Cluster struct {
	// Server is the API server's URL. It may be http only without a TokenFile,
	// as for kubectl proxy. The environment's proxy is not used.
	Server string
	// TokenFile holds a bearer token, and CAFile the PEM certificates to trust in
	// place of the system's. Either may be empty. Both are read again for each
	// request to the server, so they may be rotated.
	TokenFile, CAFile string
	// Namespace is that of a [Service] which names none.
	Namespace string
	// Logger is told when a watch fails and when it works again. Nil means [slog.Default].
	Logger *slog.Logger

	dial dialFunc // It is nil except on a network in memory.
}

// InCluster returns the cluster that this process runs in, with the pod's service
// account and namespace.
func InCluster() (*Cluster, error) {
	return inCluster("/var/run/secrets/kubernetes.io/serviceaccount")
}

func inCluster(account string) (*Cluster, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("kube: not in a pod: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set")
	}
	namespace, err := os.ReadFile(filepath.Join(account, "namespace"))
	if err != nil {
		return nil, fmt.Errorf("kube: the pod has no service account; set automountServiceAccountToken to true: %w", err)
	}
	return &Cluster{
		Server:    "https://" + net.JoinHostPort(host, port),
		TokenFile: filepath.Join(account, "token"),
		CAFile:    filepath.Join(account, "ca.crt"),
		Namespace: strings.TrimSpace(string(namespace)),
	}, nil
}

func (c *Cluster) serverURL() (*url.URL, error) {
	u, err := url.Parse(c.Server)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New("the API server needs a URL such as https://10.96.0.1:443")
	case u.Scheme == "http" && c.TokenFile != "":
		return nil, errors.New("the API server's URL must be https, or the token would travel in the clear")
	}
	return u, nil
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

func (c *Cluster) dialer() dialFunc {
	if c.dial != nil {
		return c.dial
	}
	return (&net.Dialer{Timeout: headTimeout}).DialContext
}

// credentials reads the files as they are now.
func (c *Cluster) credentials() (token string, config *tls.Config, err error) {
	config = new(tls.Config)
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return "", nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return "", nil, fmt.Errorf("%s holds no PEM certificate", c.CAFile)
		}
	}
	if c.TokenFile != "" {
		text, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return "", nil, err
		}
		token = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
		if token == "" {
			return "", nil, fmt.Errorf("%s holds no token", c.TokenFile)
		}
	}
	return token, config, nil
}
