// Package diagnosis tests the probe and sockets commands, as built, and a
// transport's own outputs, against real servers and clients.
package diagnosis

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

func TestCommands(t *testing.T) {
	c := command(peer.Evenkeel(t))
	t.Run("probe findings", c.testProbeFindings)
	t.Run("probe text", c.testProbeText)
	t.Run("probe HTTP3", c.testProbeHTTP3)
	t.Run("failures", c.testFailures)
	t.Run("sockets", c.testSockets)
}

// command is the path of the binary.
type command string

func (c command) run(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), string(c), args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// json runs a command that must succeed and print one object.
func (c command) json(t *testing.T, report any, args ...string) {
	t.Helper()
	out, errs, status := c.run(t, append(args, "--json")...)
	if status != 0 || errs != "" {
		t.Fatalf("status %d: %s", status, errs)
	}
	if err := json.Unmarshal([]byte(out), report); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
}

func (c command) testFailures(t *testing.T) {
	secure := goServer(nil)(t).Addr
	for want, args := range map[string][]string{
		"unknown authority": {"probe", "--json", "https://me:hunter2@" + secure + "/?key=hunter2"},
		"expects TLS":       {"probe", "http://" + secure},
		"takes one URL":     {"probe", "-H", "Authorization:", "hunter2", secure},
		"not a URL":         {"probe", " "},
		"no scenario":       {"lab", "https://me:hunter2@" + secure + "/?key=hunter2"},
		"unknown command":   {"me:hunter2@" + secure},
		"above zero":        {"probe", "--timeout=0", secure},
		"--pid must be":     {"sockets", "--pid=0"},
	} {
		out, errs, status := c.run(t, args...)
		if status != 1 || out != "" || strings.Count(errs, "\n") != 1 || !strings.Contains(errs, want) || strings.Contains(errs, "hunter2") {
			t.Errorf("%q: status %d, output %q, error %q; want 1 and one line with %q", args, status, out, errs, want)
		}
	}
}
