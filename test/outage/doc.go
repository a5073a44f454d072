// Package outage tests what becomes of programs that wait for an absent server: that they can
// be killed, that nobody else suffers by it, and that on a hard mount they go on waiting.
package outage
