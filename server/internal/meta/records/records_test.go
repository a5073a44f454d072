package records

import (
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func TestBackupHeadMirrorsSuper(t *testing.T) {
	super, head := new(Super).ProtoReflect().Descriptor().Fields(), new(wire.BackupHead).ProtoReflect().Descriptor().Fields()
	for i := range head.Len() {
		if f := head.Get(i); super.ByName(f.Name()).Number() != f.Number() || super.ByName(f.Name()).Kind() != f.Kind() {
			t.Errorf("the field %s differs", f.Name())
		}
	}
}
