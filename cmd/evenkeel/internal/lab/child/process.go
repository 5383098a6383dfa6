package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Place is where a process runs.
type Place struct {
	// Cores are taken from [Cores]. With none, the process may use all.
	Cores []int
	// Enter, if set, calls its argument on a throw-away thread in the network
	// namespace that the process is to live in.
	Enter func(func() error) error
	// KeepProxy lets the process use the proxy named in the environment.
	KeepProxy bool
	// Build, if set, is the path of another build of this program, which plays the role.
	Build string
}

// A Process is a running child.
type Process struct {
	name   string
	cmd    *exec.Cmd
	pipe   *Pipe // It is nil for a process from StartProgram.
	files  []*os.File
	stderr tail
	exited chan struct{}
	unhook func() bool
}

// Start starts a child in this role. It is killed when ctx ends.
func (r Role) Start(ctx context.Context, at Place) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("start the %s: %w", r, err)
	}
	// The pipes are ours, not package exec's, which would close them when the
	// child exits and lose its last message.
	childIn, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	in, childOut, err := os.Pipe()
	if err != nil {
		out.Close()
		return nil, err
	}
	defer childOut.Close()

	cmd := exec.Command(cmp.Or(at.Build, self))
	cmd.Env = append(os.Environ(), roleVariable+"="+string(r))
	cmd.Stdin, cmd.Stdout = childIn, childOut
	p := &Process{name: string(r), cmd: cmd, pipe: newPipe(in, out), files: []*os.File{in, out}}
	if err := p.start(ctx, at); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	return p, nil
}

// StartProgram starts another program, which must stay in the foreground. It
// is killed when ctx ends. Only on Linux does it also end when this process is
// killed.
func StartProgram(ctx context.Context, at Place, cmd *exec.Cmd) (*Process, error) {
	p := &Process{name: cmd.Args[0], cmd: cmd}
	if err := p.start(ctx, at); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start(ctx context.Context, at Place) error {
	p.cmd.Env = p.cmd.Environ()
	if len(at.Cores) > 0 {
		p.cmd.Env = append(p.cmd.Env, "GOMAXPROCS="+strconv.Itoa(len(at.Cores)))
	}
	if !at.KeepProxy {
		p.cmd.Env = append(p.cmd.Env, "NO_PROXY=*", "no_proxy=*")
	}
	p.cmd.Stderr = &p.stderr
	p.cmd.WaitDelay = time.Second
	p.exited = make(chan struct{})

	enter := at.Enter
	if enter == nil {
		enter = func(f func() error) error { runtime.LockOSThread(); return f() }
	}
	// The child inherits its cores and namespace from the thread that starts
	// it, and is signalled if that thread ends. So the thread waits for it.
	started := make(chan error, 1)
	go func() {
		defer close(p.exited)
		err := enter(func() error {
			if err := prepare(p.cmd, at.Cores); err != nil {
				return err
			}
			if err := p.cmd.Start(); err != nil {
				return err
			}
			started <- nil
			_ = p.cmd.Wait() // Explain reports the exit status.
			return nil
		})
		if err != nil {
			started <- err
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start the %s: %w", p.name, err)
	}
	p.unhook = context.AfterFunc(ctx, p.kill)
	return nil
}

// Send passes v to the role's Receive.
func (p *Process) Send(v any) error { return p.Explain(p.pipe.Send(v)) }

// Receive waits for the role's next Send.
func (p *Process) Receive(v any) error { return p.Explain(p.pipe.Receive(v)) }

// Explain returns nil for nil. Otherwise it stops the process, and adds the
// end of its standard error to err.
func (p *Process) Explain(err error) error {
	if err == nil {
		return nil
	}
	p.Stop()
	if output := p.stderr.String(); output != "" {
		return fmt.Errorf("the %s failed: %s", p.name, output)
	}
	return fmt.Errorf("the %s failed: %w (%v)", p.name, err, p.cmd.ProcessState)
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stop kills the process and waits until it is gone.
func (p *Process) Stop() {
	p.unhook()
	p.kill()
	<-p.exited
	for _, f := range p.files {
		f.Close()
	}
}

func (p *Process) kill() {
	select {
	case <-p.exited: // Its id may belong to another process by now.
	default:
		kill(p.cmd.Process)
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex // It guards text.
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10 // This is enough for a panic and its stack.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.text))
}
