package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/sockets"
)

// watchInterval is that of watch(1).
const watchInterval = 2 * time.Second

func newSocketsCommand() *cobra.Command {
	var (
		pid           int
		watch, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "sockets",
		Short: "Find connection churn, port exhaustion and leaks on this host (Linux)",
		Long: `Sockets counts TCP sockets by peer and state, then gives findings with advice.
It sends nothing.

The exit status is 0 if the sockets were read, with or without findings, and 1
if they could not be.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("pid") && pid <= 0 {
				return errors.New("--pid must be above zero")
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			for {
				report, err := sockets.Inspect(ctx, pid)
				if watch && ctx.Err() != nil {
					return nil
				}
				if err != nil {
					return err
				}
				if watch && !asJSON {
					gap := "\n"
					if diagnose.IsTerminal(out) {
						gap = "\x1b[H\x1b[2J" // This clears the screen.
					}
					fmt.Fprintf(out, "%s%s\n", gap, time.Now().Format(time.TimeOnly))
				}
				if err := diagnose.Write(out, report, asJSON); err != nil || !watch {
					return err
				}
				select {
				case <-time.After(watchInterval):
				case <-ctx.Done():
					return nil
				}
			}
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&pid, "pid", 0, "look at the process with this `ID`, in its own network namespace")
	flags.BoolVar(&watch, "watch", false, "repeat every 2 s until interrupted")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object (with --watch, one a line)")
	return cmd
}
