package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/footprint"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/kube"
)

func newProxyCommand() *cobra.Command {
	var (
		flags config.Flags
		file  config.File
		check bool
	)
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Run a sidecar or an API gateway",
		Long: `Forward HTTP requests over the Evenkeel transport, for programs in any language.

SIGHUP reloads the config and the certificates. SIGTERM lets requests finish, then exits.`,
		Example: `  evenkeel proxy --listen 127.0.0.1:8080 --to https://api.example.com
  evenkeel proxy --config proxy.yaml --check`,
		Args: cobra.NoArgs,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&flags.Listen, "listen", "127.0.0.1:8080", "listen at `ADDR`: a port on loopback, host:port or unix:/path")
	f.StringVar(&flags.To, "to", "", "forward every request to `URL`")
	f.StringVar(&flags.CA, "ca", "", "trust the authorities in this PEM `FILE` instead of the system's")
	f.BoolVar(&flags.Insecure, "insecure", false, "do not verify the certificates of the upstream and the auth service")
	f.StringVar(&flags.HTTP3, "http3", "", "also speak HTTP/3 to the upstream; `WHEN` is auto (if offered and better), known or always")
	f.Lookup("http3").NoOptDefVal = string(config.HTTP3Auto)
	f.StringVar(&flags.Auth, "auth", "", "ask `URL` whether each request may pass")
	f.StringSliceVar(&flags.AuthHeaders, "auth-header", nil, "send the auth reply's header `NAME` upstream; may be repeated")
	f.StringVar(&flags.Admin, "admin", "", "serve health, metrics and the debug page at `ADDR`")
	f.StringVar(&file.Name, "config", "", "take all settings from this YAML `FILE`")
	f.BoolVar(&check, "check", false, "check that the settings and certificates can start on this host, and exit")

	load := func() (*config.Config, error) {
		if file.Name == "" && flags.To == "" {
			return nil, errors.New("say where requests go, with --to URL or --config FILE")
		}
		if file.Name == "" {
			return flags.Config()
		}
		for _, name := range []string{"listen", "to", "ca", "insecure", "http3", "auth", "auth-header", "admin"} {
			if f.Changed(name) {
				return nil, fmt.Errorf("--%s cannot be combined with --config; move the setting into the file", name)
			}
		}
		return file.Read()
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := load()
		if err != nil {
			return err
		}
		if check {
			return checkProxy(cmd, c)
		}
		return runProxy(cmd, c, &file, load)
	}
	return cmd
}

func checkProxy(cmd *cobra.Command, c *config.Config) error {
	certificates, err := c.Certificates()
	if err := errors.Join(err, c.CheckHost()); err != nil {
		return err
	}
	for _, lapse := range certificates.Lapses(time.Now()) {
		cmd.PrintErrln("warning:", lapse)
	}
	if c.UsesKubernetes() {
		if _, err := kube.InCluster(); err != nil {
			cmd.PrintErrln("warning: an upstream has `kubernetes`, so this can start only in a pod:", err)
		}
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), c.Outline()+strings.Join(append(upstream.DescribeEgress(c), "ok"), "\n"))
	return err
}

func runProxy(cmd *cobra.Command, c *config.Config, file *config.File, load func() (*config.Config, error)) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Ignore(syscall.SIGPIPE) // A log reader that exits must not end the proxy.

	server, err := proxy.Start(c, proxy.Options{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()})
	if err != nil {
		return cmp.Or(c.CheckHost(), err) // The first has the file and line.
	}
	defer server.Shutdown()
	go footprint.Keep(cmd.Context())
	for {
		var look <-chan time.Time
		if server.Watching() {
			look = time.After(config.WatchInterval)
		}
		select {
		case <-look:
			if file.Changed() {
				_ = server.Reload(load) // Reload logs its own error.
			}
		case <-hangups:
			_ = server.Reload(load) // Reload logs its own error.
		case <-cmd.Context().Done():
			return nil
		}
	}
}
