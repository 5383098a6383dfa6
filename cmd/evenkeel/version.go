package main

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker, in the builds that .goreleaser.yaml describes.
var release = "devel"

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	return describeBuild(info)
}

// describeBuild names the commit that the Go tool stamped on a build from a clone.
func describeBuild(info *debug.BuildInfo) string {
	stamp := map[string]string{"vcs.revision": "unknown"}
	for _, s := range info.Settings {
		stamp[s.Key] = s.Value
	}
	facts := []string{"commit " + stamp["vcs.revision"]}
	if stamp["vcs.modified"] == "true" {
		facts[0] += " with changes"
	}
	if when := stamp["vcs.time"]; when != "" {
		facts = append(facts, when)
	}
	return release + " (" + strings.Join(append(facts, info.GoVersion), ", ") + ")"
}
