// Package e2e tests pfs as its users meet it: the three commands, and system
// calls and everyday tools on real mounts.
package e2e
