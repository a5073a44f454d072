// Package servers has the commands that change the set of servers or their version:
// pfs drain, remove, rebalance, maintenance and upgrade.
package servers
