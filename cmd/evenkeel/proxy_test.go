package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCheckWarnsOfExpiryAndRefusesWhatCannotStart(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{NotAfter: time.Date(2020, 2, 3, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	write("old.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))

	for _, c := range []struct {
		more, want string
		passes     bool
	}{
		{"", `old.pem" expired on 2020-02-03`, true},
		{"access_log: missing/access.log", "proxy.yaml:3: access_log", false},
	} {
		file := write("proxy.yaml", []byte("listeners: [{address: 8080, routes: [{upstream: a}]}]\nupstreams: {a: {url: a.test, tls: {ca: old.pem}}}\n"+c.more))
		var out strings.Builder
		cmd := newProxyCommand()
		cmd.SetArgs([]string{"--check", "--config", file})
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		if err := cmd.Execute(); (err == nil) != c.passes || !strings.Contains(fmt.Sprint(&out, err), c.want) {
			t.Errorf("%q: got %v after %s", c.more, err, &out)
		}
	}
}
