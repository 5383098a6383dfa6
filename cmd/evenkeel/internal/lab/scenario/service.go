package scenario

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"slices"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/probe"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// Service returns a scenario that sends GETs to the user's own service, at the
// rate and for the time that the options give. It first sends a few, to fail
// with a clear message if the service cannot be used.
func Service(ctx context.Context, typed probe.Options) (lab.Scenario, error) {
	typed.Timeout = longDeadline
	request, err := probe.Check(ctx, typed)
	if err != nil {
		return lab.Scenario{}, err
	}
	if request.Header.Get("User-Agent") == "evenkeel-probe" {
		request.Header.Set("User-Agent", "evenkeel-lab")
	}
	setup := load.Setup{Insecure: typed.Insecure}
	if typed.CAFile != "" {
		setup.Trust, err = readPEM(typed.CAFile)
		if err != nil {
			return lab.Scenario{}, fmt.Errorf("--ca: %w", err)
		}
	}
	run := func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
		s.Caller.KeepProxy = true
		t, err := s.Drive(c, load.Plan{
			URLs: []string{request.URL}, Setup: setup, Request: load.Request{Header: request.Header},
			Want: load.Want{AnySuccess: true}, TraceDials: true,
			Rate: s.Rate.Or(0), Duration: s.Duration.Or(0), Deadline: s.Deadline.Or(longDeadline),
		})
		if err != nil {
			return nil, err
		}
		t.Plan.URLs = []string{request.Shown} // Reports are written from the plan.
		for i, note := range t.Notes {
			t.Notes[i] = request.Sanitize(note)
		}
		if i := slices.IndexFunc(t.Outcome.Samples, func(s load.Sample) bool { return s.Result == load.Refused }); i >= 0 {
			t.Notes = append(t.Notes, fmt.Sprintf("some replies had an error status, first %d", t.Outcome.Samples[i].Status))
		}
		return t, nil
	}
	return lab.Scenario{
		Name: "url", Summary: "GET " + request.Shown, Contenders: lab.Usual(), Run: run,
		Columns: []lab.Figure{lab.P99, lab.P50, lab.InTime, lab.Errors, lab.Dials, lab.CPU},
	}, nil
}

// readPEM reads certificates that were saved as PEM or DER.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if _, notDER := x509.ParseCertificate(data); notDER == nil {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data}), nil
	}
	data = bytes.ReplaceAll(data, []byte("\uFEFF"), nil)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(data) {
		err = fmt.Errorf("%q holds no certificate", path)
	}
	return data, err
}
