package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/probe"
)

func newProbeCommand() *cobra.Command {
	var (
		options      probe.Options
		idle, asJSON bool
		idleLimit    time.Duration
	)
	cmd := &cobra.Command{
		Use:   "probe URL",
		Short: "See where a request's time goes, and what a server offers",
		Long: `Probe sends at most six GETs to one address, one at a time, and one to each of
the host's other addresses. It shows the timing of a cold and a reused
connection and what the server offers, then findings with advice.

The exit status is 0 if the server was probed, with or without findings, and 1
if it could not be.`,
		Example: `  evenkeel probe example.com
  evenkeel probe --idle --ca ca.pem -H "Authorization: Bearer $TOKEN" https://api.internal/health`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("probe takes one URL, and was given %d (quote any header or URL that has spaces)", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Timeout <= 0 || idleLimit <= 0 {
				return errors.New("--timeout and --idle-limit must be above zero")
			}
			options.URL = args[0]
			if idle || cmd.Flags().Changed("idle-limit") {
				options.Idle = idleLimit
				if diagnose.IsTerminal(cmd.ErrOrStderr()) {
					cmd.PrintErrf("Waiting up to %v for the server to hang up.\n", idleLimit)
				}
			}
			report, err := probe.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			return diagnose.Write(cmd.OutOrStdout(), report, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&options.Headers, "header", "H", nil, "send the header `\"Name: value\"`; may be repeated")
	flags.StringVar(&options.CAFile, "ca", "", "trust the certificates in `FILE`, in place of the system's")
	flags.StringVar(&options.CertFile, "cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&options.KeyFile, "key", "", "take its private key from this PEM `FILE`, if --cert lacks it")
	flags.BoolVarP(&options.Insecure, "insecure", "k", false, "accept any certificate")
	flags.BoolVar(&idle, "idle", false, "measure when the server hangs up on an idle connection")
	flags.DurationVar(&idleLimit, "idle-limit", 2*time.Minute, "how long --idle waits; implies --idle")
	flags.DurationVar(&options.Timeout, "timeout", 10*time.Second, "limit for each lookup, connection, handshake and reply")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
