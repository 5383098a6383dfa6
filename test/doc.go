// Package test is a module of its own for what meets real peers: other
// clients, servers and proxies. It keeps them out of the go.mod that users of
// the transport inherit.
package test
