package command

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/probe"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
)

const maxRuns = 99

type flags struct {
	lab.Options
	json, check bool
	baseline    string
	files       files
	service     probe.Options
	// settings tells, by flag name, whether a given value went unused.
	settings map[string]func() bool
}

func (f *flags) define(cmd *cobra.Command) {
	f.settings = map[string]func() bool{}
	set := cmd.Flags()
	set.SortFlags = false
	set.BoolVar(&f.check, "check", false, "exit with status 1 if a target is missed, or its runs were inconclusive")
	set.BoolVar(&f.json, "json", false, "print the figures as JSON")
	f.files.define(cmd)
	set.IntVar(&f.Runs, "runs", 1, "run each contender `N` times and give the medians")
	set.StringSliceVar(&f.Contenders, "contenders", nil, "run only these `NAMES`, such as default,tuned,evenkeel")
	set.Func("capacity", "take C to be `N` requests a second instead of measuring it", func(s string) (err error) {
		f.Capacity, err = parseRate(s)
		return err
	})
	set.StringVar(&f.baseline, "baseline", "", "in the cost scenarios, also run the Evenkeel in `PROGRAM`, another build of this one")
	set.StringVar(&f.ProfileDir, "cpuprofile", "", "write each caller's CPU profile to `DIR`/SCENARIO-CONTENDER.prof")

	setting(f, cmd, &f.Rate, "rate", "offer `N` requests a second", parseRate)
	setting(f, cmd, &f.Duration, "duration", "count for this `TIME`", parseLength)
	setting(f, cmd, &f.Deadline, "deadline", "give each request this `TIME`", parseLength)
	setting(f, cmd, &f.Slow, "slow", "make this `SHARE` of a storm's replies slow, as 3% or 0.03", parseShare)
	setting(f, cmd, &f.Think, "think", "have replies take this `TIME` (in loss: from none up to it)", parseDelay)
	setting(f, cmd, &f.RTT, "rtt", "give the path this round-trip `TIME`", parseDelay)
	setting(f, cmd, &f.Loss, "loss", "lose this `SHARE` of packets each way", parseShare)
	setting(f, cmd, &f.Congestion, "congestion", "use this TCP congestion control on the emulated link (`NAME`; cubic unless given)", parseCongestion)
	setting(f, cmd, &f.Seed, "seed", "soak: draw requests and faults from seed `N`", parseSeed)
	setting(f, cmd, &f.Sweep, "sweep", "storms: also run a range of rates; loss: run a grid of delays and losses", strconv.ParseBool)
	sweep := set.Lookup("sweep")
	sweep.NoOptDefVal, sweep.Value = "true", switchValue{sweep.Value}

	set.StringVar(&f.service.URL, "url", "", "instead of a scenario, send GETs to your own service at `URL`; needs --rate and --duration")
	set.StringArrayVarP(&f.service.Headers, "header", "H", nil, "with --url, send the header `\"Name: value\"`; may be repeated")
	set.StringVar(&f.service.CAFile, "ca", "", "with --url, trust the certificates in `FILE`, in place of the system's")
	set.BoolVarP(&f.service.Insecure, "insecure", "k", false, "with --url, accept any certificate")
}

// setting defines a flag that overrules a scenario's own value.
func setting[T any](f *flags, cmd *cobra.Command, to *lab.Setting[T], name, usage string, parse func(string) (T, error)) {
	f.settings[name] = func() bool { return to.Ignored() }
	cmd.Flags().Func(name, usage, func(text string) error {
		value, err := parse(strings.TrimSpace(text))
		*to = lab.Given(value)
		return err
	})
}

// switchValue shows a flag in the help as one that takes no value.
type switchValue struct {
	value interface{ Set(string) error }
}

func (s switchValue) Set(text string) error { return s.value.Set(text) }
func (switchValue) String() string          { return "" }
func (switchValue) Type() string            { return "bool" }

func (f *flags) ignored() (names []string) {
	for name, ignored := range f.settings {
		if ignored() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// resolve checks the flags, before any time is spent, and returns what to run.
func (f *flags) resolve(cmd *cobra.Command, scenarios []lab.Scenario, args []string) (chosen []lab.Scenario, err error) {
	if f.Runs < 1 || f.Runs > maxRuns {
		return nil, fmt.Errorf("--runs must be from 1 to %d", maxRuns)
	}
	if err := f.files.check(); err != nil {
		return nil, err
	}
	f.KeepSamples = f.files.wanted()
	if f.ProfileDir != "" {
		if err := os.MkdirAll(f.ProfileDir, 0o777); err != nil {
			return nil, fmt.Errorf("--cpuprofile: %w", err)
		}
	}

	switch given := cmd.Flags().Changed; {
	case !given("url") && (given("header") || given("ca") || given("insecure")):
		err = errors.New("--header, --ca and --insecure are for --url")
	case !given("url"):
		chosen, err = pick(scenarios, args)
	case len(args) > 0:
		err = errors.New("give either --url or a scenario")
	case !given("rate") || !given("duration"):
		err = errors.New("--url needs --rate and --duration: only you know what load your service can take")
	case f.check:
		err = errors.New("--url has no targets for --check")
	default:
		chosen = make([]lab.Scenario, 1)
		chosen[0], err = scenario.Service(cmd.Context(), f.service)
	}
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("baseline") {
		if chosen, err = withBaseline(chosen, f.baseline); err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
	}
	return chosen, f.resolveContenders(chosen)
}

// withBaseline enters another build in the scenarios that take turns.
func withBaseline(scenarios []lab.Scenario, program string) (all []lab.Scenario, err error) {
	if !slices.ContainsFunc(scenarios, func(sc lab.Scenario) bool { return sc.InTurns }) {
		return nil, errors.New("only scenarios that take turns, such as cost, can compare two builds")
	}
	path, err := filepath.Abs(program)
	if err == nil {
		path, err = exec.LookPath(path)
	}
	if err != nil {
		return nil, err
	}
	for _, sc := range scenarios {
		all = append(all, sc.WithBaseline(path))
	}
	return all, nil
}

func (f *flags) resolveContenders(scenarios []lab.Scenario) error {
	var known []string
	for _, sc := range scenarios {
		for _, c := range sc.Contenders {
			if !slices.Contains(known, c.Name) {
				known = append(known, c.Name)
			}
		}
	}
	for i, typed := range f.Contenders {
		f.Contenders[i] = strings.ToLower(strings.TrimSpace(typed))
		if !slices.Contains(known, f.Contenders[i]) {
			return fmt.Errorf("there is no contender %q here; there are %s", typed, strings.Join(known, ", "))
		}
	}
	for _, sc := range scenarios {
		if _, err := lab.Choose(sc, f.Contenders); err != nil {
			return err
		}
	}
	return nil
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(text, "/s"), 64)
	if err != nil || !(rate >= 0.01 && rate <= 1e7) {
		return 0, errors.New("want requests a second, from 0.01 to 10000000")
	}
	return rate, nil
}

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share < 1) { // A bare "1" more likely means 1% than 100%.
		return 0, errors.New("want a share below the whole, such as 3% or 0.03")
	}
	return share, nil
}

func parseLength(text string) (time.Duration, error) {
	return parseTime(text, time.Millisecond, load.MaxLength)
}

func parseDelay(text string) (time.Duration, error) { return parseTime(text, 0, 10*time.Second) }

func parseTime(text string, least, most time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < least || d > most {
		return 0, fmt.Errorf("want a time with a unit, such as 30ms or 5s, from %v to %v", least, most)
	}
	return d, nil
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number that is not negative")
	}
	return seed, nil
}

func parseCongestion(text string) (string, error) {
	const longest = 15 // This is TCP_CA_NAME_MAX, less its terminator.
	if text == "" || len(text) > longest {
		return "", errors.New("want a name such as cubic, reno or bbr")
	}
	return strings.ToLower(text), nil
}
