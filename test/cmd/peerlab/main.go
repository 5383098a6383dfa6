// Command peerlab is the lab with contenders and scenarios that need other
// projects' code or programs. It takes the flags of "evenkeel lab".
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/command"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
)

func main() {
	child.Main()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := command.New("peerlab", scenarios()).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "peerlab:", err)
		os.Exit(1)
	}
}

func scenarios() []lab.Scenario {
	all := scenario.All()
	enter(all, fasthttpContender, "storm", "storm-hang", "overload", "recover", "cost", "cost-post")
	return append(all, proxyCost(), proxyBulk(), proxyIdle(idleCallers), proxyStorm())
}

// enter adds a contender to the named scenarios, ahead of Evenkeel.
func enter(all []lab.Scenario, c lab.Contender, names ...string) {
	for i, sc := range all {
		if slices.Contains(names, sc.Name) {
			all[i].Contenders = slices.Insert(sc.Contenders, len(sc.Contenders)-1, c)
		}
	}
}
