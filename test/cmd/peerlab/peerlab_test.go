package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/command"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

// figures runs the lab for one contender, and returns its figures.
func figures(t *testing.T, args ...string) map[string]float64 {
	t.Helper()
	var out bytes.Buffer
	cmd := command.New("peerlab", append([]lab.Scenario{proxyIdle(50)}, scenarios()...)) // The first of a name is the one that runs.
	cmd.SetArgs(append(args, "--json", "--deadline", "30s"))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	var report struct {
		Scenarios []struct {
			Contenders []struct{ Figures map[string]float64 }
		}
	}
	if err := json.Unmarshal(out.Bytes(), &report); err != nil {
		t.Fatal(err)
	}
	return report.Scenarios[0].Contenders[0].Figures
}

func TestFasthttpTakesPart(t *testing.T) {
	got := figures(t, "storm", "--contenders", "fasthttp", "--capacity", "100", "--duration", "200ms")
	if got["in_time"] != 1 || got["dials"] < 1 {
		t.Errorf("got %v", got)
	}
}

func TestEveryProxyCarriesTheWork(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measuring another process needs Linux")
	}
	for _, c := range proxyContenders() {
		t.Run(c.Name, func(t *testing.T) {
			if peer, ok := peerProxies[c.Name]; ok {
				if _, err := peer.find(); err != nil {
					t.Skip(err)
				}
			}
			bulk := figures(t, "proxy-bulk", "--contenders", c.Name, "--duration", "120ms")
			if bulk["in_time"] != 1 || bulk[proxyCPU.Key] <= 0 {
				t.Errorf("proxy-bulk: %v", bulk)
			}
			idle := figures(t, "proxy-idle", "--contenders", c.Name, "--duration", "1ms")
			if n, counted := idle[dropped.Key]; !counted || n != 0 || idle[baseMemory.Key] <= 0 {
				t.Errorf("proxy-idle: %v", idle)
			}
		})
	}
}

func TestACallerThatWasHungUpOnCountsAsDropped(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	req, err := http.NewRequest(http.MethodGet, service.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	crowd := idleCrowd{request: req, timeout: time.Minute}
	defer crowd.close()
	if err := crowd.add(t.Context(), 3); err != nil {
		t.Fatal(err)
	}
	service.CloseClientConnections()
	if err := crowd.add(t.Context(), 2); err != nil {
		t.Fatal(err)
	}
	if n, why := crowd.countDropped(); n != 3 || why == nil {
		t.Errorf("%d were dropped, by %v; want 3", n, why)
	}
}

func TestVegetaReadsTheCSV(t *testing.T) {
	var requests atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "evenkeel-lab" && requests.Add(1)%4 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "hello")
	}))
	defer service.Close()
	path := filepath.Join(t.TempDir(), "requests.csv")
	ours := figures(t, "--url", service.URL, "--rate", "100", "--duration", "400ms", "--contenders", "tuned", "--csv", path)

	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	decode := vegeta.DecoderFor(file) // "vegeta report" reads a file in the same way.
	if decode == nil {
		t.Fatal("Vegeta does not know the format")
	}
	var theirs vegeta.Metrics
	for {
		var r vegeta.Result
		if err := decode(&r); err == io.EOF {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if r.Attack != "url/tuned/1" || r.URL != service.URL || r.Method != http.MethodGet || r.Latency <= 0 {
			t.Fatalf("read %+v", r)
		}
		theirs.Add(&r)
	}
	theirs.Close()
	if theirs.Requests != 40 || theirs.Success != 0.75 || ours["in_time"] != 0.75 || theirs.StatusCodes["503"] != 10 ||
		theirs.BytesIn.Total != 200 || math.Abs(theirs.Rate-100) > 3 {
		t.Errorf("Vegeta has %+v; the lab has %v", theirs, ours)
	}
}
