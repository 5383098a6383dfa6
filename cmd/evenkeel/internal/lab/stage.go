package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/relay"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// A Stage holds the processes and the network of one trial, and ends them all
// when the trial ends.
type Stage struct {
	// Options are the user's, with Capacity filled in if the scenario uses it.
	Options
	Context  context.Context
	Identity server.Identity
	// Caller and Server are where those two run: at first on a core each, on
	// loopback.
	Caller, Server child.Place
	// Link is the emulated link, if there is one. The caller is at A, the server at B.
	Link *link.Link
	// ServerIsSubject says that the first server is what is measured, so that
	// its being full does not make the trial inconclusive.
	ServerIsSubject bool
	// Subject, if set, is the process whose CPU is compared in turns, in place of the caller's.
	Subject *child.Process

	// awaitTurn is nil unless the scenario takes turns. It returns false if the trial is to end.
	awaitTurn func() bool

	scenario string
	relay    *relay.Config // It is set where a relay stands in for the link.
	servers  []*server.Server
	notes    []string
	cleanups []func()
}

// Step calls f with a new, empty stage, and clears that afterwards. A scenario
// that drives more than once uses a step for each time.
func (s *Stage) Step(f func(*Stage) (*Trial, error)) (*Trial, error) {
	one, rest := child.Split()
	step := &Stage{
		Options: s.Options, Context: s.Context, Identity: s.Identity, scenario: s.scenario,
		Caller: child.Place{Cores: one}, Server: child.Place{Cores: rest[:1]},
	}
	defer func() {
		for _, cleanup := range slices.Backward(step.cleanups) {
			cleanup()
		}
	}()
	return f(step)
}

// ProfilePath names the file for a CPU profile, or is empty if none is wanted.
func (s *Stage) ProfilePath(of string) string {
	if s.ProfileDir == "" {
		return ""
	}
	return filepath.Join(s.ProfileDir, s.scenario+"-"+of+".prof")
}

// Cleanup has f called when the trial ends, in reverse order of these calls.
func (s *Stage) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// ThreeTiers returns a core for a middle tier, and has caller and server share
// the rest. Call it before starting a server.
func (s *Stage) ThreeTiers() (middle child.Place) {
	one, rest := child.Split()
	middle, middle.Cores = s.Caller, one
	s.Caller.Cores, s.Server.Cores = rest, rest
	return middle
}

// AddLink puts an emulated link between caller and server. Call it before
// starting a server.
func (s *Stage) AddLink(config link.Config) error {
	l, err := link.New(config)
	if errors.Is(err, link.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrSkip, err)
	} else if err != nil {
		return err
	}
	s.Cleanup(l.Close)
	s.Link, s.Caller.Enter, s.Server.Enter = l, l.A.Do, l.B.Do
	return nil
}

// Distance is [Stage.AddLink] for a path without loss. Where there can be no
// link, [Stage.Origin] is reached through a delaying relay instead.
func (s *Stage) Distance(rtt time.Duration, bitsPerSecond float64) error {
	// A queue of one RTT is the classic rule for keeping a TCP sender at the
	// link's rate.
	err := s.AddLink(link.Config{
		Delay: rtt / 2, Rate: bitsPerSecond, Queue: max(rtt, 50*time.Millisecond),
		Congestion: s.Congestion.Or("cubic"),
	})
	if !errors.Is(err, ErrSkip) {
		return err
	}
	s.relay = &relay.Config{RTT: rtt, Rate: bitsPerSecond}
	s.notes = append(s.notes, "a delaying relay stood in for the link, so TCP's own start-up is not in the figures")
	return nil
}

// Origin starts the usual server, in the server's place.
func (s *Stage) Origin(l server.Listen, b server.Behavior) (*server.Server, error) {
	if s.Link != nil && len(l.IPs) == 0 {
		l.IPs = []netip.Addr{s.Link.B.Addr}
	}
	srv, err := StartTier(s, server.Origin, s.Server, l, b)
	if err != nil || s.relay == nil {
		return srv, err
	}
	for i, addr := range srv.Addrs {
		r, err := relay.New(addr, *s.relay)
		if err != nil {
			return nil, err
		}
		s.Cleanup(r.Close)
		srv.Addrs[i] = r.Addr
	}
	return srv, nil
}

// StartTier starts any tier, with the stage's identity. Its log will be in
// [Trial.Logs].
func StartTier[Config any](s *Stage, tier server.Tier[Config], at child.Place, l server.Listen, c Config) (*server.Server, error) {
	l.Identity = s.Identity
	srv, err := tier.Start(s.Context, at, l, c)
	if err != nil {
		return nil, err
	}
	s.Cleanup(srv.Stop)
	s.servers = append(s.servers, srv)
	return srv, nil
}

// StartProgram starts another program for the length of the trial.
func (s *Stage) StartProgram(at child.Place, cmd *exec.Cmd) (*child.Process, error) {
	p, err := child.StartProgram(s.Context, at, cmd)
	if err == nil {
		s.Cleanup(p.Stop)
	}
	return p, err
}
