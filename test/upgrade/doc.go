// Package upgrade runs the programs of the first release beside today's, as real processes.
package upgrade
