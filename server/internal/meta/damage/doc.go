// Package damage keeps track of the files that have lost bytes, in all namespaces.
//
// After a loss, an [Auditor] goes through the files of the groups concerned and asks their
// primaries which objects are damaged. What it finds, and what primaries and fsck come across,
// goes into [Records]. A [Reviewer] looks at those files again until they are whole. A
// [Forecast] tells the same in advance, for a server that is about to be given up. Those four
// reach the rest of the server only through interfaces, which the [Tracker] implements.
//
// I/O servers know a file only by the name of its objects, so records go by that name too.
package damage
