package command

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func execute(ctx context.Context, scenarios []lab.Scenario, args ...string) (stdout, stderr string, err error) {
	for i := range scenarios {
		scenarios[i].UsesLink = false // Otherwise the test binary would be run again.
	}
	var out, diagnostics bytes.Buffer
	cmd := New("lab", scenarios)
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&diagnostics)
	err = cmd.ExecuteContext(ctx)
	return out.String(), diagnostics.String(), err
}

// figures runs one real scenario, and returns each contender's figures.
func figures(t *testing.T, args ...string) map[string]map[string]float64 {
	t.Helper()
	stdout, stderr, err := execute(t.Context(), scenario.All(), append(args, "--json", "--deadline", "30s")...)
	if err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
	var report struct {
		Scenarios []struct {
			Contenders []struct {
				Name    string
				Figures map[string]float64
			}
		}
	}
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatal(err)
	}
	all := map[string]map[string]float64{}
	for _, c := range report.Scenarios[0].Contenders {
		all[c.Name] = c.Figures
	}
	return all
}

func TestStormRunsEndToEnd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	got := figures(t, " Storm", "--capacity", "200", "--duration", "200ms", "--contenders", "TUNED", "--cpuprofile", dir)["tuned"]
	if got["in_time"] != 1 || got["offered_per_s"] != 100 || got["dials"] < 1 || got["full_handshakes"] < 1 {
		t.Errorf("got %v", got)
	}
	if info, err := os.Stat(filepath.Join(dir, "storm-tuned.prof")); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestCostsAreComparedInTurnsWithAnotherBuild(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	stdout, stderr, err := execute(t.Context(), scenario.All(), "cost-client", "--contenders", "tuned,shim,baseline,evenkeel",
		"--baseline", self, "--duration", "180ms", "--deadline", "30s", "--json")
	if err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
	var report struct {
		Scenarios []struct {
			Ratios []struct {
				Of, Against string
				Median      float64
				Quartiles   [2]float64
				Rounds      int
			} `json:"cpu_ratios"`
			Checks []struct{ Quartiles []float64 }
		}
	}
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatal(err)
	}
	var pairs []string
	for _, r := range report.Scenarios[0].Ratios {
		pairs = append(pairs, r.Of+"/"+r.Against)
		// A coarse CPU clock may see nothing of a turn, which then makes no round.
		if r.Rounds < 1 || r.Rounds > 3 || r.Quartiles[0] > r.Median || r.Median > r.Quartiles[1] {
			t.Errorf("got %+v", r)
		}
	}
	if got := strings.Join(pairs, " "); got != "evenkeel/tuned evenkeel/shim evenkeel/baseline shim/tuned" {
		t.Errorf("compared %s", got)
	}
	if got := report.Scenarios[0].Checks[0].Quartiles; len(got) != 2 {
		t.Errorf("the check has the quartiles %v", got)
	}
	_, _, err = execute(t.Context(), scenario.All(), "cost", "--baseline", filepath.Join(t.TempDir(), "none"))
	if err == nil || !strings.Contains(err.Error(), "--baseline: ") {
		t.Errorf("with no such build: %v", err)
	}
}

func TestColdPaysForDistance(t *testing.T) { // This holds on the link and through the relay alike.
	t.Parallel()
	got := figures(t, "cold", "--contenders", "default", "--think", "0s")["default"]
	if got["errors"] != 0 || got["done_ms"] < 3*60 {
		t.Errorf("want no errors, and a round trip each for TCP, TLS and HTTP; got %v", got)
	}
}

func TestLossRunsOnTheLink(t *testing.T) {
	t.Parallel()
	linktest.New(t, link.Config{})
	got := figures(t, "loss", "--contenders", "http2", "--rate", "20", "--duration", "500ms", "--loss", "0", "--rtt", "40 ms")["http2"]
	if got["in_time"] != 1 || got["p50_ms"] < 40 || got["repeats"] != 0 {
		t.Errorf("got %v", got)
	}
}

func TestRoundRobinReachesEveryReplica(t *testing.T) {
	t.Parallel()
	if ln, err := net.Listen("tcp", "127.0.0.11:0"); err != nil {
		t.Skip("only one loopback address:", err)
	} else {
		ln.Close()
	}
	got := figures(t, "slow-replica-h2", "--contenders", "round-robin", "--rate", "30", "--duration", "500ms")["round-robin"]
	if got["in_time"] != 1 || got["dials"] < 3 || got["p99_ms"] < 50 {
		t.Errorf("got %v", got)
	}
}

func TestURLGetsItsLoadAndKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret1" || r.FormValue("key") != "secret2" || r.Header.Get("Token") != "secret3" {
			w.WriteHeader(http.StatusForbidden)
		} else if r.UserAgent() == "evenkeel-lab" {
			requests.Add(1)
		}
	}))
	service.Config.ErrorLog = log.New(io.Discard, "", 0)
	service.StartTLS()
	defer service.Close()
	dir := t.TempDir()
	ca, page, rows := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "r.html"), filepath.Join(dir, "r.csv")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: service.Certificate().Raw})
	if err := os.WriteFile(ca, append([]byte("\uFEFF"), certificate...), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--url", " me:secret1@" + service.Listener.Addr().String() + "/?key=secret2 ", "-H", "token: secret3",
		"--rate", "50", "--duration", "200ms", "--deadline", "30s", "--contenders", "default,tuned", "--report", page, "--csv", rows,
	}
	if _, _, err := execute(t.Context(), scenario.All(), args...); err == nil || !strings.Contains(err.Error(), "bad certificate") {
		t.Errorf("without --ca: %v", err)
	}
	all, _, err := execute(t.Context(), scenario.All(), append(args, "--ca", ca)...)
	if err != nil || requests.Load() != 20 || strings.Count(all, "100.0%") != 2 {
		t.Fatalf("%d requests, %v\n%s", requests.Load(), err, all)
	}
	for _, path := range []string{page, rows} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all += string(text)
	}
	if strings.Contains(all, "secret") {
		t.Error("a credential is in the output")
	}
}

// fixed is a scenario in which everyone has --rate, or else 10, good replies a
// second, and Evenkeel needs 5. Over 100 are inconclusive.
func fixed() []lab.Scenario {
	return []lab.Scenario{{
		Name: "fixed", Contenders: lab.Usual(), Columns: []lab.Figure{lab.Goodput},
		Run: func(s *lab.Stage, _ lab.Contender) (*lab.Trial, error) {
			t := &lab.Trial{Figures: map[string]float64{lab.Goodput.Key: s.Rate.Or(10)}}
			if t.Get(lab.Goodput) > 100 {
				t.Limits = []string{"the server was the limit"}
			}
			return t, s.Context.Err()
		},
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{lab.AtLeast("goodput", r.Get("evenkeel", lab.Goodput), 5, lab.PerSecond)}
		},
	}}
}

func TestExitStatusAndRefusals(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "none", "r.html")
	for args, want := range map[string]string{
		"--check":                       "",
		"--rate 4":                      "",
		"--rate 200 --check":            "fixed was inconclusive",
		"--rate 4 --check":              "fixed missed a target",
		"--check --contenders tuned":    "no target that could be checked",
		"breeze":                        `no scenario "breeze"; there are fixed`,
		"--contenders curl":             `no contender "curl"`,
		"--runs 0":                      "from 1 to",
		"--rate NaN":                    "requests a second",
		"--rate -5":                     "requests a second",
		"--slow 3":                      "such as 3% or 0.03",
		"--duration 5":                  "with a unit",
		"--duration 9h":                 "to 30m0s",
		"--plot a.gif":                  ".svg or .png",
		"--plot-kind pie":               "one of latency",
		"--report " + missing:           "--report: ",
		"--baseline other":              "only scenarios that take turns",
		"--insecure":                    "are for --url",
		"--url localhost --rate 1":      "needs --rate and --duration",
		"--url localhost --duration 1s": "needs --rate and --duration",
		"fixed --url localhost":         "either --url or a scenario",
	} {
		_, _, err := execute(t.Context(), fixed(), strings.Fields(args)...)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("lab %s: %v, want %q", args, err, want)
		}
	}
}

func TestAFlagThatDoesNothingIsPointedOut(t *testing.T) {
	_, stderr, err := execute(t.Context(), fixed(), "--rate", "7", "--rtt", "5ms", "--sweep")
	if err != nil || !strings.Contains(stderr, "--rtt had no effect") || !strings.Contains(stderr, "--sweep had") || strings.Contains(stderr, "--rate") {
		t.Errorf("%v\n%s", err, stderr)
	}
}

func TestInterruptIsCalledThat(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := execute(ctx, scenario.All(), "storm"); err == nil || err.Error() != "interrupted" {
		t.Errorf("got %v", err)
	}
}
