package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

var callerRole = child.NewRole("caller of many origins", runCaller)

type caller struct {
	Plan
	transport http.RoundTripper
	requests  atomic.Int64
	over      atomic.Bool
}

func runCaller(parent *child.Pipe) error {
	c := new(caller)
	if err := parent.Receive(&c.Plan); err != nil {
		return err
	}
	if c.Threads > 0 {
		runtime.GOMAXPROCS(c.Threads)
	}
	c.transport = c.Client.Transport(load.Setup{Answers: []load.Answer{{Addrs: []netip.Addr{c.Server.Addr()}}}})
	o := Outcome{Before: child.MeasureResources()}

	var warming, running sync.WaitGroup
	failures := make(chan error, c.Callers)
	for i := range c.Callers {
		warming.Add(1)
		running.Go(func() {
			warm := sync.OnceFunc(warming.Done)
			defer warm()
			time.Sleep(c.Ramp * time.Duration(i) / time.Duration(c.Callers))
			if err := c.call(i, warm); err != nil {
				c.over.Store(true)
				failures <- err
			}
		})
	}
	warming.Wait()
	err := c.count(&o)
	c.over.Store(true)
	running.Wait()
	if len(failures) > 0 || err != nil {
		close(failures)
		return errors.Join(<-failures, err)
	}
	o.Idle = child.MeasureResources()
	runtime.KeepAlive(c.transport)
	return parent.Send(o)
}

// call goes round the origins of caller i, and says when it has been round once.
func (c *caller) call(i int, warm func()) error {
	var requests []*http.Request
	for origin := i % c.Origins; origin < c.Origins; origin += c.Callers {
		req, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://origin%d.test:%d/", origin, c.Server.Port()), nil)
		if err != nil {
			return err
		}
		requests = append(requests, req)
	}
	for n := 1; !c.over.Load(); n++ {
		if err := c.fetch(requests[n%len(requests)]); err != nil {
			return err
		}
		c.requests.Add(1)
		if n == len(requests) {
			warm()
		}
	}
	return nil
}

func (c *caller) fetch(req *http.Request) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	resp, err := c.transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("the server answered " + resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func (c *caller) count(o *Outcome) (err error) {
	profile := io.Discard
	if c.Profile != "" {
		file, failure := os.Create(c.Profile)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		profile = file
	}
	if c.Threads > 0 {
		runtime.SetMutexProfileFraction(1)
	} else if c.Profile != "" {
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	requests, cpu := c.requests.Load(), child.OwnCPU()
	time.Sleep(c.Duration)
	o.Requests, o.CPU = c.requests.Load()-requests, child.OwnCPU()-cpu
	if c.Threads == 0 {
		return nil
	}
	o.LockWaits = lockWaits()
	return pprof.Lookup("mutex").WriteTo(profile, 0)
}
