package probe

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
)

// peer names the server in errors: by its address, if it is one of several.
func (p *prober) peer() string {
	if p.visiting {
		return p.addr.String()
	}
	return p.target.peer()
}

// visitOthers sends one GET to each address that took a connection and is not in
// use. Otherwise one bad replica would show only when it was the quickest.
func (p *prober) visitOthers(ctx context.Context) {
	p.racing.Wait()
	var visits sync.WaitGroup
	for i := range p.report.Addresses {
		if a := &p.report.Addresses[i]; a.Error == "" && !a.Used && a.Status == 0 && a.Failure == "" {
			visits.Go(func() { p.visit(ctx, a) })
		}
	}
	visits.Wait()
}

func (p *prober) visit(ctx context.Context, a *Address) {
	ctx, cancel := context.WithCancel(ctx) // Cancelling it closes the connection.
	defer cancel()
	visitor := &prober{Options: p.Options, target: p.target, tls: p.tls, addr: netip.MustParseAddrPort(a.Addr), visiting: true}
	var first *reply
	conn, err := visitor.dial(ctx)
	if err == nil {
		_, first, err = visitor.firstRequest(ctx, conn)
	}
	if bad, ok := errors.AsType[*badCertificateError](err); ok {
		a.Failure, a.certificateFault = "bad certificate at "+a.Addr+": "+bad.fault, bad.fault
	} else if err != nil {
		a.Failure = err.Error()
	} else {
		a.Status = first.status
	}
}

// tryAnother carries on at another address after the quickest one has failed. If
// none does better, it returns that failure.
func (p *prober) tryAnother(ctx context.Context, failure error) (session, *reply, error) {
	p.racing.Wait()
	if !slices.ContainsFunc(p.report.Addresses, func(a Address) bool { return !a.Used && a.Error == "" }) {
		return nil, nil, failure
	}
	quickest := p.report.used()
	quickest.Used = false
	p.visitOthers(ctx)
	i := slices.IndexFunc(p.report.Addresses, func(a Address) bool { return a.Status != 0 })
	if i < 0 {
		return nil, nil, failure
	}
	if quickest.Failure == "" {
		quickest.Failure = "the first of two GETs at " + quickest.Addr + " failed: " + failure.Error()
	}
	a := &p.report.Addresses[i]
	a.Used, p.addr, p.report.Cold.Connect = true, netip.MustParseAddrPort(a.Addr), a.Connect
	p.statuses = append(p.statuses, a.Status)
	conn, err := p.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	return p.firstRequest(ctx, conn)
}
