package soak

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func TestShortSoak(t *testing.T) {
	t.Setenv("GORACE", "halt_on_error=1") // The children are killed, so their exit status cannot tell.
	identity, err := server.NewIdentity()
	if err != nil {
		t.Fatal(err)
	}
	plan := Plan{Seed: 1, Requests: 8000, FaultInterval: 400 * time.Millisecond, Identity: identity}
	r, err := Run(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d injected faults in %v; replies by protocol: %v", r.Injected, r.Took, r.Whole)
	for _, f := range []Faults{r.Wrong, r.Repeated, r.Misreported, r.Unexplained, r.Leaks} {
		if f.Count > 0 {
			t.Errorf("%d of this kind: %s", f.Count, f.First)
		}
	}
	if r.After.Heap > r.Before.Heap+2<<20 {
		t.Errorf("the heap grew from %d to %d", r.Before.Heap, r.After.Heap)
	}
	if r.Requests != plan.Requests || slices.Contains(r.Whole[1:], 0) {
		t.Errorf("%d requests, with the whole replies %v", r.Requests, r.Whole[1:])
	}
}

// plainPost finds a request with bodies both ways, and nothing else special.
func plainPost() (name string, o script) {
	for id := uint64(1); ; id++ {
		o = newScript(1, id, true)
		if o.unsafe() && o.source == inMemory && len(o.upload) > 9 && len(o.reply) > 9 && o.framing == sized && o.ending == readWhole {
			return strconv.FormatUint(id, 10), o
		}
	}
}

func TestServersNoticeARepeatAndAWrongBody(t *testing.T) {
	name, o := plainPost()
	r := &replica{origin: origin{name: "a.test", faultFree: true}, seed: 1, ledger: new(ledger)}
	for i, body := range [][]byte{o.upload, o.upload[1:], o.upload[:9]} {
		r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(o.method, "http://a.test/?"+name, bytes.NewReader(body)))
		if repeated, wrong := r.ledger.repeated.sum().Count, r.ledger.wrong.sum().Count; repeated != i || wrong != i {
			t.Errorf("after body %d: %d repeated and %d wrong", i, repeated, wrong)
		}
	}
}

func TestCallerNoticesAWrongReply(t *testing.T) {
	name, o := plainPost()
	for what, reply := range map[string]struct {
		id   string
		body []byte
	}{
		"right":          {"a.test" + name, o.reply},
		"another's head": {"a.test0", o.reply},
		"another's body": {"a.test" + name, randomBytes()[:len(o.reply)]},
		"too short":      {"a.test" + name, o.reply[:9]},
		"too long":       {"a.test" + name, o.reply[:len(o.reply)+1]},
	} {
		c := new(caller)
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{idField: {reply.id}}, Body: io.NopCloser(bytes.NewReader(reply.body))}
		whole, _ := c.check(resp, origin{name: "a.test"}, name, &o, make([]byte, 7))
		if wrong := c.wrong.sum().Count > 0; whole == wrong || whole != (what == "right") {
			t.Errorf("%s: whole is %v and wrong is %v", what, whole, wrong)
		}
	}
}
