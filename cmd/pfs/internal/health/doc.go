// Package health words the parts of a cluster's status that several commands show: the
// states of servers, the counts of groups, and damaged files.
package health
