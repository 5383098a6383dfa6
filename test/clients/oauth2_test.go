package clients

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

func TestOAuth2(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		s := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			switch _, secret, _ := r.BasicAuth(); {
			case r.URL.Path != "/token":
				fmt.Fprint(rw, r.Header.Get("Authorization"))
			case secret == "right" && r.PostFormValue("grant_type") == "client_credentials":
				fmt.Fprint(rw, `{"access_token": "granted", "token_type": "bearer"}`)
			default:
				rw.WriteHeader(http.StatusUnauthorized)
				fmt.Fprint(rw, `{"error": "invalid_client"}`)
			}
		})
		get := func(base *http.Client, secret string) (*http.Response, error) {
			config := clientcredentials.Config{ClientID: "test", ClientSecret: secret, TokenURL: s.URL + "/token", AuthStyle: oauth2.AuthStyleInHeader}
			return config.Client(context.WithValue(t.Context(), oauth2.HTTPClient, base)).Get(s.URL + "/resource")
		}

		base := w.client(t)
		resp, err := get(base, "right")
		check(t, err)
		if got := read(t, resp.Body); got != "Bearer granted" {
			t.Errorf("the resource saw %q", got)
		}
		_, err = get(base, "wrong")
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode != "invalid_client" {
			t.Errorf("a wrong secret gave %v", err)
		}
		if n := s.conns.Load(); n != 1 {
			t.Errorf("three requests in turn took %d connections", n)
		}
		_, err = get(w.client(t, trustNobody), "right")
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
			t.Errorf("an unknown certificate gave %v", err)
		}
	})
}
