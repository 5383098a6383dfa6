// Package fleet tests the transport against a real DNS server, and against a
// wire that stops carrying packets.
package fleet
