package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	const commit, when = "0123456789abcdef0123456789abcdef01234567", "2026-01-02T03:04:05Z"
	stamp := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.time", Value: when}, {Key: "vcs.modified", Value: modified}}
	}
	for want, settings := range map[string][]debug.BuildSetting{
		"devel (commit " + commit + ", " + when + ", go1.26.0)":              stamp("false"),
		"devel (commit " + commit + " with changes, " + when + ", go1.26.0)": stamp("true"),
		"devel (commit unknown, go1.26.0)":                                   nil,
	} {
		if got := describeBuild(&debug.BuildInfo{GoVersion: "go1.26.0", Settings: settings}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
