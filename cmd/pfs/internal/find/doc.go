// Package find has pfs find and pfs rm, which walk a tree on the metadata server.
package find
