package peer

import (
	"net/http"
	"strings"
	"testing"
)

func TestAClusterKeepsItsAccountsOverARestart(t *testing.T) {
	c := Kubernetes(t, Loopback)
	account := *c
	account.AdminToken = c.ServiceAccount(t, "default", "reader")
	c.Restart(t)
	_, err := account.send(t.Context(), http.MethodGet, "/api/v1/namespaces", "")
	if err == nil || !strings.Contains(err.Error(), "403") || !strings.Contains(err.Error(), "system:serviceaccount:default:reader") {
		t.Errorf("got %v, want the account to be known, and refused for want of a role", err)
	}
}
