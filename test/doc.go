// Package test is a module of its own for what meets real peers: other
// clients, servers and proxies. It keeps them out of the requirements of the
// library and the command. Its path lies under the command's, because Go grants
// access to internal packages by import path.
package test
