// Command evenkeel is the proxy, the diagnosis commands and the lab that are
// built on the Evenkeel transport.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

func main() {
	child.Main() // The lab starts this program again for its callers and servers.

	// The first signal cancels the command's context; a second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "evenkeel:", diagnose.Redact(err.Error(), os.Args[1:]))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "evenkeel",
		Short: "An HTTP client transport that tunes itself, and the tools built on it",
		Example: `  evenkeel lab                          watch net/http and Evenkeel in a storm of timeouts
  evenkeel probe https://example.com    see where a request's time goes
  evenkeel sockets                      find connection churn on this host
  evenkeel proxy --listen 127.0.0.1:8080 --to https://api.example.com`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %q)", err, c.CommandPath()+" --help")
	})
	root.AddCommand(newLabCommand())
	root.AddCommand(newProxyCommand())
	root.AddCommand(newProbeCommand())
	root.AddCommand(newSocketsCommand())
	return root
}
