package records

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace/acl"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// FuzzRecords decodes bytes as every kind of stored record. What decodes must
// survive being stored again, and a layout or ACL in it must be refused or work.
func FuzzRecords(f *testing.F) {
	minimalACL := []byte{2, 0, 0, 0, 1, 0, 6, 0, 0, 0, 0, 0, 4, 0, 4, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0}
	seeds := []proto.Message{&wire.Xattrs{List: []*wire.Xattr{{Name: []byte(wire.XattrAccessACL), Value: minimalACL}}}}
	for _, l := range []layout.Layout{{}, {Distribution: layout.Basic}, {Bands: 3}, {Strips: []layout.Strip{{Object: 1, Size: 5}, {Object: 0, Size: 9}}}} {
		resolved, err := l.Resolve(7)
		if err != nil {
			f.Fatal(err)
		}
		seeds = append(seeds, &wire.Inode{Ino: 2, Size: 1 << 30, Layout: wire.FromLayout(resolved)})
	}
	for _, seed := range seeds {
		value, err := proto.Marshal(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		inode, xattrs := new(wire.Inode), new(wire.Xattrs)
		for _, record := range []proto.Message{
			inode, xattrs, new(Super), new(Answer), new(wire.Entry), new(wire.PendingOp), new(wire.Server), new(wire.Group),
			new(wire.OpenSessionRequest), new(wire.Revocation),
		} {
			if Decode("key", value, record) != nil {
				continue
			}
			if again := record.ProtoReflect().New().Interface(); Decode("key", Encode(record), again) != nil || !proto.Equal(record, again) {
				t.Fatalf("%v was stored as %v", record, again)
			}
		}
		for _, x := range xattrs.List {
			if list, err := acl.Parse(x.GetValue()); err == nil && !list.Empty() && list.WithMode(0o751).Mode() != 0o751 {
				t.Fatalf("the ACL %x does not take a mode", x.Value)
			}
		}
		if pattern, err := striping.New(inode.Layout.Value()); err == nil && inode.Size >= 0 && inode.Size < wire.MaxFileSize {
			object, off, rest := pattern.Locate(inode.Size)
			if rest <= 0 || pattern.ObjectSize(object, inode.Size) != off || pattern.FileSize(object, off+1) != inode.Size+1 {
				t.Fatalf("offset %d is misplaced by %v", inode.Size, inode.Layout)
			}
		}
	})
}
