package format

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// The names of folders, and the endings of an object's files. Its data file has none.
const (
	ObjectsDir     = "objects"
	QuarantineRoot = "quarantine"
	SumsSuffix     = ".sums"
	LostSuffix     = ".lost"
)

// Suffixes has those of an object's files, first the one without which it does not exist.
var Suffixes = []string{SumsSuffix, "", LostSuffix}

// A Name is an object within its group.
type Name struct {
	Ino   uint64
	Index uint32
}

// Compare orders names by inode, then index.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Ino, other.Ino), cmp.Compare(n.Index, other.Index))
}

// ParseName splits the name of a file into that of its object and the rest.
func ParseName(file string) (name Name, rest string, ok bool) {
	ino, rest, _ := strings.Cut(file, ".")
	index, rest, _ := strings.Cut(rest, ".")
	i, badIno := strconv.ParseUint(ino, 16, 64)
	x, badIndex := strconv.ParseUint(index, 10, 32)
	return Name{i, uint32(x)}, rest, badIno == nil && badIndex == nil
}

// A Key names an object on its server.
type Key struct {
	Ino          uint64
	Index, Group uint32
}

// KeyOf returns the key of the object that a request names.
func KeyOf(o *wire.Object) Key { return Key{o.Ino, o.Index, o.Group} }

// Name returns the object's name within its group.
func (k Key) Name() Name { return Name{k.Ino, k.Index} }

// File returns the name of the data file.
func (k Key) File() string { return fmt.Sprintf("%s/%x.%d", GroupDir(k.Group), k.Ino, k.Index) }

func (k Key) String() string {
	return fmt.Sprintf("object %d of inode %d", k.Index, wire.InodeOfName(k.Ino))
}

// Fields names the object in a log message.
func (k Key) Fields(more ...zap.Field) []zap.Field {
	return append([]zap.Field{zap.Uint64("inode", wire.InodeOfName(k.Ino)), zap.Uint32("index", k.Index)}, more...)
}

// GroupDir returns the folder of a group's objects.
func GroupDir(group uint32) string { return ObjectsDir + "/" + strconv.FormatUint(uint64(group), 10) }

// QuarantineDir returns the folder of a group's quarantined objects.
func QuarantineDir(group uint32) string {
	return QuarantineRoot + "/" + strconv.FormatUint(uint64(group), 10)
}
