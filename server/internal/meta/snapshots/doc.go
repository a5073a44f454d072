// Package snapshots takes, lists, compares and deletes snapshots, and runs their schedules. It
// tells the I/O servers which blocks to save, and frees what no snapshot holds any more.
//
// Package history has the catalog, and saves and shows the records.
package snapshots
