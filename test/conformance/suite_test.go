package conformance

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/shim"
)

// suite is net/http's test binary, with Evenkeel in place of every Transport.
type suite struct {
	dir    string // It holds net/http's source, which is only read.
	binary string
	shim   bool // Each Transport becomes a result of shim.From, in place of being given to evenkeel.From.
}

// insertions are what the overlay adds to transport.go, by the line they follow.
var insertions = map[string]string{
	`type Transport struct \{`:                           "diversion diversion",
	`func \(t \*Transport\) roundTrip\(.*\{`:             "if Shim != nil { t.diversion.shimmed.Do(t.becomeShim) } else { return bridged{t, t.standIn()}.RoundTrip(req) }",
	`\s*if resp, err := altRT.RoundTrip\(req\).*\{`:      "restoreRequest(resp, origReq)",
	`func \(t \*Transport\) Clone\(.*\{`:                 "if t.diversion.ownClone.Swap(false) { return t }",
	`func \(t \*Transport\) CloseIdleConnections\(\) \{`: "t.divertClose()",
}

func newSuite(t *testing.T) suite {
	if isolation() == nil {
		peer.Missing(t, "net/http's tests run in network namespaces, which need Linux")
	}
	// go test knows nothing of the binary built here. Linking the transport
	// keeps it from answering out of its cache after the transport has changed.
	shimmed, _ := shim.From(nil)
	for _, transport := range []http.RoundTripper{evenkeel.From(nil), shimmed} {
		if _, err := transport.RoundTrip(new(http.Request)); err == nil {
			t.Fatal("an empty request was sent")
		}
	}
	work := t.TempDir()
	s := suite{dir: filepath.Join(goCommand(t, "env", "GOROOT"), "src", "net", "http"), binary: filepath.Join(work, "http.test")}

	source := s.source(t, "transport.go")
	for after, line := range insertions {
		at := regexp.MustCompile(`(?m)^` + after + `$`)
		if len(at.FindAllString(source, 2)) != 1 {
			t.Fatalf("this version of Go has no single line in transport.go that matches %s", after)
		}
		source = at.ReplaceAllString(source, "${0} "+line+";")
	}
	patched, overlay := filepath.Join(work, "transport.go.in"), filepath.Join(work, "overlay.json")
	listing, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(s.dir, "transport.go"):    patched,
		filepath.Join(s.dir, "divert.go"):       filepath.Join("testdata", "divert.go.in"),
		filepath.Join(s.dir, "standin_test.go"): filepath.Join("testdata", "standin_test.go.in"),
	}})
	err = errors.Join(err, os.WriteFile(patched, []byte(source), 0o600), os.WriteFile(overlay, listing, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadDir("testdata"); err != nil { // That cache also watches what a test opens.
		t.Fatal(err)
	}
	goCommand(t, "test", "-c", "-vet=off", "-overlay", overlay, "-o", s.binary, "net/http")

	if probe := s.run("None", trial{limit: hangTimeout}); !probe.passed {
		peer.Missing(t, "cannot have a network namespace: %s", probe.output)
	}
	return s
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func (s suite) source(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, file))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// names lists the tests of the client side.
func (s suite) names(t *testing.T) (names []string) {
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(t \*testing\.T\)`)
	for _, file := range []string{"transport_test.go", "clientserver_test.go", "client_test.go"} {
		for _, match := range declaration.FindAllStringSubmatch(s.source(t, file), -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// trial is one way to run a test.
type trial struct {
	limit  time.Duration
	long   bool   // It runs without -short, and so with net/http's check for leaked goroutines.
	bridge bridge // It may be empty.
	skip   string // Subtests that match this pattern are skipped.
}

type result struct {
	output string
	passed bool
}

func (r result) shows(pattern string) bool { return regexp.MustCompile(pattern).MatchString(r.output) }

// reached reports whether the test sent a request through Evenkeel and ran to a verdict.
func (r result) reached(name string) bool {
	return r.shows("DIVERTED\n") && !r.shows("\n--- SKIP: "+name+" ")
}

// run gives a test a process of its own, since it may hang or panic.
func (s suite) run(name string, how trial) result {
	cmd := exec.Command(s.binary, "-test.v", "-test.run=^"+name+"$", "-test.timeout="+how.limit.String())
	if !how.long {
		cmd.Args = append(cmd.Args, "-test.short")
	}
	if how.skip != "" {
		cmd.Args = append(cmd.Args, "-test.skip="+name+"/"+how.skip)
	}
	// No proxy is inherited, and no lookup leaves by way of the C library.
	cmd.Env = []string{"GODEBUG=netdns=go", "CONFORMANCE_BRIDGE=" + string(how.bridge), "TMPDIR=" + filepath.Dir(s.binary)}
	if s.shim {
		cmd.Env = append(cmd.Env, "CONFORMANCE_SHIM=1")
	}
	cmd.Dir, cmd.SysProcAttr = s.dir, isolation()
	out, err := cmd.CombinedOutput()
	if err != nil {
		return result{output: string(out) + err.Error()}
	}
	return result{output: string(out), passed: true}
}
