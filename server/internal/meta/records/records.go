// Package records has the messages that only the metadata server stores, and encodes
// and decodes all stored records. Package tables says which record goes under which key.
package records

import (
	"fmt"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) -I . -I ../../../../internal/wire --go_out=. --go_opt=paths=source_relative *.proto"

// Encode returns the value that stores a record. It is never nil, since that would delete the key.
func Encode(record proto.Message) []byte {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, record)
	if err != nil {
		panic(fmt.Sprintf("encode a metadata record of type %T: %v", record, err))
	}
	return value
}

// Decode fails with EIO if the value is damaged. The key is for the message.
func Decode(key string, value []byte, record proto.Message) error {
	if err := proto.Unmarshal(value, record); err != nil {
		return wire.Errorf(syscall.EIO, "the metadata record %q is damaged: %v", key, err)
	}
	return nil
}

// IsDamaged reports whether an error is that of a damaged record.
func IsDamaged(err error) bool { return wire.CodeOf(err) == wire.Code(syscall.EIO) }
