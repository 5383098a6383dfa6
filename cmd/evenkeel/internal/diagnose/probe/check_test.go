package probe

import "testing"

func TestCheckFindsTheScheme(t *testing.T) {
	s := startGo(t, ok, cleartext)
	r, err := Check(t.Context(), Options{URL: "me:hunter2@" + s.Listener.Addr().String() + "/?key=s3cret", Timeout: hangTimeout})
	if err != nil {
		t.Fatal(err)
	}
	if r.URL != s.URL+"/?key=s3cret" || r.Shown != s.URL+"/?..." || r.Header.Get("Authorization") == "" || r.Sanitize("hunter2") != "***" {
		t.Errorf("got %+v", r)
	}
}

func TestBehindAProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
	t.Setenv("NO_PROXY", "other.invalid")
	o := Options{URL: "service.invalid", Timeout: hangTimeout}
	if r, err := Check(t.Context(), o); err != nil || r.URL != "https://service.invalid" {
		t.Errorf("Check gave %+v, %v", r, err)
	}
	_, err := run(t.Context(), o, resolveTo(""))
	wantError(t, err, "probe connects directly")
}
