// Package mapfile keeps, in an I/O server's folder, the last cluster map in which a server or
// a group changed. A metadata server that was restored from a backup learns from it what came after.
package mapfile

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io/fs"
	"slices"
	"syscall"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

const name = "map"

// A File is the stored map. It has no lock: only registration and the heartbeat use it, in turn.
type File struct {
	disk  disk.Disk
	log   *zap.Logger
	known *wire.ClusterMap
	// checked is false if the file has no checksum yet.
	checked bool
	unsaved logonce.Spell
}

// Load reads the stored map, and changes nothing. One that is damaged or can't be read is as good as none.
func Load(d disk.Disk, log *zap.Logger) (*File, error) {
	f := &File{disk: d, log: log}
	stored, err := disk.ReadFile(d, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case err == nil:
		f.known, f.checked = decodeMap(stored)
	case !watchdog.IsFault(err):
		return nil, err
	}
	if f.known == nil {
		log.Warn("the stored cluster map is damaged, and is not used", zap.Error(err))
	}
	return f, nil
}

// Known returns the last map that was loaded or saved, or nil.
func (f *File) Known() *wire.ClusterMap { return f.known }

// Behind reports whether the disk was too full to store that map.
func (f *File) Behind() bool { return f.unsaved.Err() != nil }

// Save durably stores a map, unless only its version is new. A full disk is no error,
// since only a server that follows the map gets the deletes that free its disk.
func (f *File) Save(m *wire.ClusterMap) error {
	if f.checked && proto.Equal(&wire.ClusterMap{Version: m.Version, Format: f.known.Format, Servers: f.known.Servers, Groups: f.known.Groups}, m) {
		return nil
	}
	encoded, err := proto.Marshal(m)
	if err == nil {
		err = f.disk.Replace(name, withChecksum(encoded))
	}
	switch {
	case watchdog.IsFull(err):
		if f.unsaved.Begin(syscall.ENOSPC) {
			f.log.Warn("the disk is too full to store the cluster map", zap.Error(err))
		}
	case err != nil:
		return err
	case f.unsaved.End():
		f.log.Info("the cluster map is stored again")
	}
	f.known, f.checked = m, true
	return nil
}

// The stored map starts with a field that holds the CRC32C of the rest. The first release
// skips that field, and stores its own maps without it.
var (
	checksumTag = protowire.AppendTag(nil, 2047, protowire.Fixed32Type)
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

func withChecksum(encoded []byte) []byte {
	return slices.Concat(checksumTag, protowire.AppendFixed32(nil, crc32.Checksum(encoded, castagnoli)), encoded)
}

// decodeMap returns nil for a damaged map.
func decodeMap(stored []byte) (m *wire.ClusterMap, checked bool) {
	encoded := stored
	if start := len(checksumTag) + 4; len(stored) >= start && bytes.Equal(stored, withChecksum(stored[start:])) {
		encoded, checked = stored[start:], true
	}
	// A checksum that does not match is an unknown field.
	if m = new(wire.ClusterMap); proto.Unmarshal(encoded, m) != nil || !checked && len(m.ProtoReflect().GetUnknown()) > 0 {
		return nil, false
	}
	return m, checked
}
