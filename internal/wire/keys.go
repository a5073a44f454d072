package wire

import (
	"encoding/binary"
	"time"
)

// Revoke is the metadata server's method that ends user keys.
var Revoke = Method[*Revocation, *Empty]{140, "revoke"}

// Rights are permissions, as in the three bits of a mode.
const (
	RightExecute uint32 = 1 << iota
	RightWrite
	RightRead
)

// CapabilityLife is how long a capability lasts. Clients renew it at half of that.
const CapabilityLife = 10 * time.Minute

// CapabilityPurpose is what a capability's signature is made for.
const CapabilityPurpose = "pfs capability"

// OpenToUsers reports whether a user key may ask for the method. All others take
// the cluster key.
func (op Op) OpenToUsers() bool { return openToUsers[op] }

var openToUsers = func() map[Op]bool {
	open := map[Op]bool{}
	for _, op := range []Op{
		GetMap.Op, GetMapSince.Op, Status.Op, Activity.Op,
		OpenSession.Op, CloseSession.Op, Poll.Op, Reclaim.Op, Acquire.Op, Release.Op, SetLock.Op, Interrupt.Op, Inherit.Op,
		Lookup.Op, ReadDir.Op, Create.Op, Link.Op, Remove.Op, Rename.Op, SetAttr.Op, SetXattr.Op, SetLayout.Op, Commit.Op, Swap.Op,
		CreateWithMinimum.Op, SetLayoutWithMinimum.Op, Convert.Op,
		SetFlags.Op, FindQuiet.Op, RenameWithWhiteout.Op, ReportReads.Op,
		GetQuota.Op, Allow.Op, Capacity.Op, StartDu.Op, StartCommand.Op, PullJob.Op, StopJob.Op,
		Read.Op, Write.Op, Stat.Op, Sync.Op, Space.Op, Seek.Op, Reserved.Op, Relay.Op,
	} {
		open[op] = true
	}
	return open
}()

// Signed returns what the signature of a capability covers: all that it is for.
func (c *Capability) Signed(session uint64, uid uint32, o *Object) []byte {
	numbers := []uint64{session, uint64(uid), uint64(c.GetRights()), uint64(c.GetExpires()), o.Ino, uint64(o.Index), uint64(o.Group), o.Generation}
	for _, cut := range o.Cuts {
		numbers = append(numbers, cut.Generation, uint64(cut.Size))
	}
	signed := make([]byte, 0, 8*len(numbers))
	for _, n := range numbers {
		signed = binary.LittleEndian.AppendUint64(signed, n)
	}
	if c.GetChargeTo() != 0 {
		signed = binary.LittleEndian.AppendUint64(append(signed, 'q'), c.ChargeTo)
	}
	// An I/O server of the first release must come to the same bytes for a file without flags.
	if c.GetSealed() != 0 {
		signed = binary.LittleEndian.AppendUint64(append(signed, 's'), uint64(c.Sealed))
	}
	return signed
}
