// Package lab runs contenders through scenarios, in turn and on the same work,
// and judges the figures against targets.
//
// A [Scenario] is a value: its Run sets up servers on a [Stage] and drives one
// contender, and its Judge compares the medians. Package scenario has the
// built-in ones, and package command turns a list of them into a command.
package lab

import (
	"errors"
	"fmt"
	"slices"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// ErrSkip is wrapped by an error from [Scenario.Run] which means that this
// machine lacks something. Other scenarios still run.
var ErrSkip = errors.New("cannot run here")

var errNeedsLinux = fmt.Errorf("%w: reading another process's CPU needs Linux", ErrSkip)

// A Scenario is one experiment.
type Scenario struct {
	// Name is typed on the command line.
	Name string
	// Summary is one line for a newcomer, in lower case with no full stop.
	Summary    string
	Contenders []Contender
	// Columns are shown in the table. The first is the headline.
	Columns []Figure
	// UsesCapacity has C measured first, for [Stage.Capacity].
	UsesCapacity bool
	// UsesLink is true if Run calls [Stage.AddLink] or [Stage.Distance].
	UsesLink bool
	// InTurns keeps all contenders alive together, and has their closed loops take
	// short turns, for [Result.Compare]. Run must call [Stage.Drive] once.
	InTurns bool

	// Run measures one contender once.
	Run func(*Stage, Contender) (*Trial, error)
	// Judge, if set, checks the targets.
	Judge func(*Result) []Check
	// Grid, if set, gives the variants that --sweep runs in its place.
	Grid func(*Options) []Variant
}

// WithBaseline adds, to a scenario that takes turns, the Evenkeel of another
// build of this program.
func (sc Scenario) WithBaseline(build string) Scenario {
	if i := slices.IndexFunc(sc.Contenders, func(c Contender) bool { return c.Name == Evenkeel.Name }); sc.InTurns && i >= 0 {
		c := sc.Contenders[i]
		c.Name, c.Title, c.Build = "baseline", c.Title+", baseline", build
		sc.Contenders = slices.Insert(slices.Clone(sc.Contenders), i, c)
	}
	return sc
}

// A Variant is a scenario under other options.
type Variant struct {
	Label   string
	Options Options
}

// A Contender is one of the things compared.
type Contender struct {
	// Name is for --contenders and --json, and Title is for people.
	Name, Title string
	Client      load.Client
	// Build, if set, is the path of the other build that this contender comes from.
	Build string
	// Via, if set, is called by [Stage.Drive] before the caller starts. It may
	// put tiers between caller and server, and change the plan to use them.
	Via func(*Stage, *load.Plan) error
}

// Most scenarios have these contenders.
var (
	Default  = Contender{Name: "default", Title: "net/http, default", Client: load.Default}
	Tuned    = Contender{Name: "tuned", Title: "net/http, tuned", Client: load.Tuned}
	Evenkeel = Contender{Name: "evenkeel", Title: "Evenkeel", Client: load.Evenkeel}
)

// Usual returns Default, Tuned and Evenkeel.
func Usual() []Contender { return []Contender{Default, Tuned, Evenkeel} }
