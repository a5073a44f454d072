package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"syscall"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

var (
	// ErrSpoiled means that a daemon could not keep all that another would need.
	ErrSpoiled = errors.New("the daemon could not keep its state in shared memory, as under a low ulimit -f or -v")
	errDamaged = errors.New("the daemon's state is damaged")
)

// CheckVersion fails if this program can't carry on from a daemon of that version.
func CheckVersion(version uint32) error {
	if version > Version {
		return fmt.Errorf("the mount's daemon hands over version %d, and this pfsmount knows only up to %d: use a newer pfsmount", version, Version)
	}
	return nil
}

// Read returns the records of a ledger that nobody is changing.
func Read(file *os.File) (*Contents, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	return decode(data)
}

func decode(data []byte) (*Contents, error) {
	switch {
	case len(data) == 0:
		return nil, ErrSpoiled
	case len(data) < fileHeader || string(data[:len(magic)]) != magic:
		return nil, errDamaged
	}
	if err := CheckVersion(binary.NativeEndian.Uint32(data[versionAt:])); err != nil {
		return nil, err
	}
	if binary.NativeEndian.Uint32(data[spoiledAt:]) != 0 {
		return nil, ErrSpoiled
	}
	var live []int
	superseded := map[uint64]bool{}
	for at := fileHeader; at+cellHeader <= len(data); {
		word := binary.NativeEndian.Uint32(data[at:])
		if word == 0 {
			at += chunkSize - at%chunkSize
			continue
		}
		class, length := word&0xff, int(binary.NativeEndian.Uint32(data[at+lengthAt:]))
		if class < minClass || class > maxClass || cellHeader+length > 1<<class || at+cellHeader+length > len(data) {
			return nil, errDamaged
		}
		if word>>8 != 0 {
			live, superseded[binary.NativeEndian.Uint64(data[at+supersedesAt:])] = append(live, at), true
		}
		at += 1 << class
	}
	var encoded []byte
	for _, at := range live {
		if cell := data[at:]; !superseded[uint64(at)] {
			encoded = protowire.AppendTag(encoded, protowire.Number(binary.NativeEndian.Uint32(cell)>>8), protowire.BytesType)
			encoded = protowire.AppendBytes(encoded, cell[cellHeader:][:binary.NativeEndian.Uint32(cell[lengthAt:])])
		}
	}
	contents := &Contents{}
	if err := proto.Unmarshal(encoded, contents); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return contents, nil
}

// FailureOf returns the record of an error, or nil for none.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	errno := syscall.EIO
	if code := wire.CodeOf(err); code < wire.CodeSessionLost {
		errno = syscall.Errno(code)
	}
	return &Failure{Errno: uint32(errno), Text: []byte(err.Error())}
}

// Err returns the error of a record, which may be nil.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	return wire.Errorf(syscall.Errno(f.Errno), "%s", f.Text)
}
