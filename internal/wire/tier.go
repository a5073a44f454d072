package wire

import (
	"syscall"

	"github.com/pfs/pfs/layout"
)

// Methods of the metadata server about tiering.
var (
	SetTier   = Method[*TierRule, *Empty]{235, "set-tier"}
	ListTiers = Method[*Empty, *Tiers]{236, "list-tiers"}
)

const (
	// TierFormat is the first format in which a folder may have a rule for tiering.
	TierFormat = 2
	// MaxTierRules bounds the rules of a namespace, so that one reply has them all.
	MaxTierRules = 128
)

// ErrTierFormat refuses tiering in a cluster of an older format.
var ErrTierFormat = Errorf(syscall.ENOTSUP, "tiering needs format %d: upgrade all servers, and run pfs upgrade --finish", TierFormat)

// Scheme returns the parity that the rule gives files, which is zero if it gives none.
func (r *TierRule) Scheme() layout.Parity {
	return layout.Parity{Data: int(r.Data), Redundant: int(r.Parity)}
}
