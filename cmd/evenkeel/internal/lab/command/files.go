package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/report"
)

// files are the outputs that go elsewhere than the terminal.
type files struct {
	html, csv, plot string
	plotKind        string
}

func (f *files) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.html, "report", "", "write a self-contained page with tables and plots to `FILE`.html")
	set.StringVar(&f.csv, "csv", "", "write every request to `FILE`, in the form that \"vegeta report\" reads")
	set.StringVar(&f.plot, "plot", "", "write one plot of the first scenario to `FILE`.svg or FILE.png")
	set.StringVar(&f.plotKind, "plot-kind", report.PlotKinds[0], "the `KIND` of that plot: "+strings.Join(report.PlotKinds, ", "))
}

func (f *files) wanted() bool { return f.html != "" || f.csv != "" || f.plot != "" }

func (f *files) plotFormat() string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(f.plot), "."))
}

// An output is a file that was asked for.
type output struct {
	flag, path string
	write      func(*report.Report, io.Writer) error
}

func (f *files) outputs() []output {
	return slices.DeleteFunc([]output{
		{"--report", f.html, (*report.Report).HTML},
		{"--csv", f.csv, (*report.Report).CSV},
		{"--plot", f.plot, func(r *report.Report, w io.Writer) error { return r.Plot(w, f.plotKind, f.plotFormat()) }},
	}, func(o output) bool { return o.path == "" })
}

// check finds a file that cannot be written before the run, not after it. It
// leaves every file as it was.
func (f *files) check() error {
	f.plotKind = strings.ToLower(strings.TrimSpace(f.plotKind))
	if !slices.Contains(report.PlotKinds, f.plotKind) {
		return fmt.Errorf("--plot-kind must be one of %s", strings.Join(report.PlotKinds, ", "))
	}
	if format := f.plotFormat(); f.plot != "" && format != "svg" && format != "png" {
		return errors.New("--plot needs a file name that ends in .svg or .png")
	}
	taken := map[string]string{}
	for _, o := range f.outputs() {
		if other := taken[filepath.Clean(o.path)]; other != "" {
			return fmt.Errorf("%s and %s name the same file", other, o.flag)
		}
		taken[filepath.Clean(o.path)] = o.flag
		info, missing := os.Lstat(o.path)
		if missing == nil && !info.Mode().IsRegular() && !info.IsDir() {
			continue // Opening a named pipe would disturb its reader.
		}
		file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return fmt.Errorf("%s: %w", o.flag, err)
		}
		file.Close()
		if missing != nil {
			os.Remove(o.path)
		}
	}
	return nil
}

func (f *files) write(r *report.Report) error {
	var failures []error
	for _, o := range f.outputs() {
		file, err := os.Create(o.path)
		if err == nil {
			w := bufio.NewWriter(file)
			err = errors.Join(o.write(r, w), w.Flush(), file.Close())
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", o.flag, err))
		}
	}
	return errors.Join(failures...)
}
