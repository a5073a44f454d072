// Package ledger keeps, in shared memory, what a mount's next daemon must know: the inodes and
// handles that the kernel has, and the leases and locks behind them. A daemon may be killed between
// any two stores, so each change takes effect with one. The next daemon reads the ledger once,
// and keeps one of its own.
//
// docs/formats.md sets down the format, which is kept like any other that was released.
package ledger

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) -I . -I ../wire --go_out=. --go_opt=paths=source_relative *.proto"
