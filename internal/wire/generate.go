// Package wire defines what clients and servers say to each other: the
// messages, the methods that carry them, their limits and their errors.
//
// Inodes are stored as they are sent. So a new field of an inode goes in inode.proto, and a new
// flag in flags.go. What a flag forbids goes in package namespace.
package wire

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --go_out=. --go_opt=paths=source_relative *.proto"
