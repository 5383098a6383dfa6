// Package command is the lab's command line. The evenkeel command mounts it
// with the built-in scenarios, and the module in test/ with peers added.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/report"
)

// New returns the command. Its examples begin with the words in typed. The
// program must call child.Main first of all.
func New(typed string, scenarios []lab.Scenario) *cobra.Command {
	var f flags
	var list strings.Builder
	var names []string
	for _, sc := range scenarios {
		fmt.Fprintf(&list, "\n  %-16s %s", sc.Name, sc.Summary)
		names = append(names, sc.Name)
	}
	words := strings.Fields(typed)
	cmd := &cobra.Command{
		Use:   words[len(words)-1] + " [SCENARIO...]",
		Short: "Compare Evenkeel with net/http under faults, on this machine",
		Long: "The lab starts its own servers and runs each contender through the same work.\n" +
			"With no scenario it runs " + scenarios[0].Name + ", and \"all\" runs every one.\n\nScenarios:" + list.String(),
		Example: strings.ReplaceAll(`  LAB
  LAB storm overload --runs 3 --check
  LAB storm --rate 5000 --slow 10% --deadline 20ms
  LAB loss --rtt 50ms --loss 1% --report loss.html
  LAB --url https://staging.example.com/health --rate 200 --duration 10s`, "LAB", typed),
		ValidArgs:     append(names, "all"),
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen, err := f.resolve(cmd, scenarios, args)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(chosen, func(sc lab.Scenario) bool { return sc.UsesLink }) {
				if status, reran := link.RerunInUserNamespace(cmd.Context()); reran {
					os.Exit(status)
				}
			}
			return f.run(cmd.Context(), chosen, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f.define(cmd)
	return cmd
}

// pick finds the scenarios that were named.
func pick(scenarios []lab.Scenario, names []string) (chosen []lab.Scenario, err error) {
	if len(names) == 0 {
		return scenarios[:1], nil
	}
	for _, typed := range names {
		name := strings.ToLower(strings.TrimSpace(typed))
		if name == "all" {
			chosen = append(chosen, scenarios...)
			continue
		}
		i := slices.IndexFunc(scenarios, func(sc lab.Scenario) bool { return sc.Name == name })
		if i < 0 {
			var known []string
			for _, sc := range scenarios {
				known = append(known, sc.Name)
			}
			return nil, fmt.Errorf("there is no scenario %q; there are %s", typed, strings.Join(known, ", "))
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

func (f *flags) run(ctx context.Context, scenarios []lab.Scenario, stdout, stderr io.Writer) error {
	progress := newProgress(stderr)
	l, err := lab.New(f.Options, progress.show)
	if err != nil {
		return err
	}
	var rep report.Report
	for _, sc := range scenarios {
		results, err := l.Run(ctx, sc)
		progress.clear()
		if err != nil {
			return err
		}
		rep.Results = append(rep.Results, results...)
		for _, r := range results {
			if f.json {
				break
			}
			if err := report.Text(stdout, r); err != nil {
				return err
			}
		}
	}
	rep.Capacity = l.Capacity()
	for _, name := range f.ignored() {
		fmt.Fprintf(stderr, "--%s had no effect: nothing that ran uses it\n", name)
	}
	if f.json {
		if err := rep.JSON(stdout); err != nil {
			return err
		}
	}
	return errors.Join(f.files.write(&rep), verdict(rep.Results, f.check))
}

// verdict is an error if a scenario could not run or, with check, if a target
// was missed or inconclusive, or none could be checked.
func verdict(results []*lab.Result, check bool) error {
	var faults []string
	for _, r := range results {
		count := map[lab.Verdict]int{}
		for _, c := range r.Checks {
			count[c.Verdict()]++
		}
		switch {
		case r.Skipped != "":
			faults = append(faults, r.Title()+" could not run")
		case check && count[lab.Missed] > 0:
			faults = append(faults, r.Title()+" missed a target")
		case check && count[lab.Inconclusive] > 0:
			faults = append(faults, r.Title()+" was inconclusive")
		case check && count[lab.Met] == 0:
			faults = append(faults, r.Title()+" had no target that could be checked")
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}
