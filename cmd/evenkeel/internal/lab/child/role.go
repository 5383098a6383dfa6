// Package child runs the lab's callers and servers as processes of their own,
// each on chosen cores, and ensures that none outlives its parent.
//
// A child is the running program, started again. So that program must call
// [Main] before it does anything else.
package child

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/signal"
)

const roleVariable = "EVENKEEL_LAB_ROLE"

// roles is written only while packages are initialised.
var roles = map[Role]func(parent *Pipe) error{}

// A Role is a job that a child can be started for.
type Role string

// NewRole defines a role. Call it to initialise a package-level variable, so
// that the child knows the role too.
func NewRole(name string, main func(parent *Pipe) error) Role {
	if roles[Role(name)] != nil {
		panic("child: two roles are named " + name)
	}
	roles[Role(name)] = main
	return Role(name)
}

// Main returns at once, unless this process is a child. Then it plays its role
// and exits, at the latest when the parent is gone.
func Main() {
	role := Role(os.Getenv(roleVariable))
	if role == "" {
		return
	}
	main := roles[role]
	if main == nil {
		fmt.Fprintf(os.Stderr, "%s names no known role: %q\n", roleVariable, role)
		os.Exit(1)
	}
	signal.Ignore(os.Interrupt) // The parent decides what Ctrl-C means.

	// Every OS closes our input when the parent ends, however it ends.
	in, feed := io.Pipe()
	go func() {
		_, _ = io.Copy(feed, os.Stdin)
		os.Exit(0)
	}()
	parent := newPipe(in, os.Stdout)
	os.Stdout = os.Stderr // A stray print must not corrupt the pipe.
	if err := main(parent); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A Pipe carries values between a parent and its child.
type Pipe struct {
	in  *gob.Decoder
	out *gob.Encoder
}

func newPipe(r io.Reader, w io.Writer) *Pipe {
	return &Pipe{in: gob.NewDecoder(r), out: gob.NewEncoder(w)}
}

// Send passes v to the other side's Receive.
func (p *Pipe) Send(v any) error { return p.out.Encode(v) }

// Receive waits for a value and stores it where v points.
func (p *Pipe) Receive(v any) error { return p.in.Decode(v) }
