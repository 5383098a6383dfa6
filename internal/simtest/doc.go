// Package simtest tests the whole transport in fake time, through its public
// API. It has two kinds of test: scripted faults, and generated workloads that are
// judged against net/http. The root package's tests use its exports too.
//
// A few dozen workloads run with the other tests. To judge any range of them:
//
//	go test ./internal/simtest -run Workloads -v -timeout 0 -seeds 0:1000
//
// Computing takes no fake time, so nothing here is ever short of CPU. The lab
// covers that.
package simtest
