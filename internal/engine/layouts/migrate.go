package layouts

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const migrateAttempts = 3

// ErrKeepsChanging is the error of a migration that a change of the file has overtaken.
var ErrKeepsChanging = wire.Errorf(syscall.EBUSY, "the file keeps changing: migrate it when nothing is writing it")

// Migrate gives a file the fields that l has, or if it has none those that dir sets, and reports
// whether it had to. It copies the file into an unnamed one in dir, and swaps their contents.
func (m *Manager) Migrate(ctx context.Context, dir, ino uint64, l layout.Layout) (moved bool, err error) {
	source, err := m.client.OpenSource(ctx, ino)
	if err != nil {
		return false, err
	}
	defer source.Close(ctx)
	for range migrateAttempts {
		if moved, err = m.migrate(ctx, source, dir, l); !errors.Is(err, ErrKeepsChanging) && !errors.Is(err, verifier.ErrLost) {
			break
		}
	}
	if err != nil {
		return false, err
	}
	changed, err := m.migrateDurability(ctx, dir, ino, l)
	return moved || changed, err
}

// migrationFields returns a file's layout, and the fields that a migration is to give it.
func (m *Manager) migrationFields(ctx context.Context, dir, ino uint64, asked layout.Layout) (current, fields layout.Layout, err error) {
	if current, err = m.Get(ctx, ino); err != nil || asked.String() != "" {
		return current, asked, err
	}
	fields, err = m.Get(ctx, dir)
	return current, fields, err
}

// migrateDurability sets the one field that takes no copy, and that a swap leaves alone.
func (m *Manager) migrateDurability(ctx context.Context, dir, ino uint64, asked layout.Layout) (changed bool, err error) {
	current, fields, err := m.migrationFields(ctx, dir, ino, asked)
	if err != nil || fields.Durable == 0 || fields.Durable == cmp.Or(current.Durable, layout.DurableAtClose) {
		return false, err
	}
	err = m.Set(ctx, ino, KeyHolder, layout.Layout{Durable: fields.Durable}, false)
	return err == nil, err
}

// migrate makes one attempt.
func (m *Manager) migrate(ctx context.Context, source Source, dir uint64, l layout.Layout) (bool, error) {
	scheme, err := m.schemeOf(ctx, source.Ino())
	if err != nil {
		return false, err
	} else if !scheme.IsZero() {
		if l.Pool, err = m.poolMeantBy(ctx, l, false); err != nil {
			return false, err
		}
		return m.migrateWithParity(ctx, source.Ino(), scheme, l)
	}
	current, fields, err := m.migrationFields(ctx, dir, source.Ino(), l)
	if err == nil {
		fields.Pool, err = m.poolMeantBy(ctx, fields, l.String() == "")
	}
	if err != nil {
		return false, err
	}
	ino, needed, err := m.createDonor(ctx, dir, current, fields, l)
	if err != nil || !needed {
		return false, err
	}
	donor, err := source.OpenDonor(ctx, ino)
	if err != nil {
		return false, err
	}
	defer donor.Close(ctx)
	if wire.Spills(fields) {
		// The copy may have spilled to where the file is already.
		placed, err := m.Get(ctx, ino)
		if fields.Pool = cmp.Or(placed.Pool, layout.DefaultPool); err != nil || has(current, over(fields, current)) {
			return false, err
		}
	}
	if fields.Pool == "" || fields.Pool == wire.PoolNamed(string(current.Pool)) {
		err = copyAndSwap(ctx, source, donor)
	} else if err = m.checkRoom(ctx, source.Ino(), ino); err == nil {
		if err = copyAndSwap(ctx, source, donor); errors.Is(err, syscall.ENOSPC) {
			err = noRoomIn(fields.Pool)
		}
	}
	return err == nil, err
}

// poolMeantBy returns the pool that some fields name or imply. It is empty if a file is to keep its own.
func (m *Manager) poolMeantBy(ctx context.Context, fields layout.Layout, ofFolder bool) (layout.Pool, error) {
	m.mon.Lock()
	defer m.mon.Unlock()
	switch {
	case fields.Pool != "":
	case len(fields.Servers) > 0:
		return m.topology.PoolOfList(ctx, fields.Servers)
	case ofFolder && wire.Spills(fields): // what has spilled is to come back
		status, err := m.topology.Status(ctx)
		if err != nil {
			return "", err
		}
		return status.PoolOfUnassigned(), nil
	}
	return fields.Pool, nil
}

// over lays fields over a file's layout. The servers are chosen anew, unless the fields name them.
func over(fields, current layout.Layout) layout.Layout {
	current.Servers = nil
	return fields.Over(current)
}

// has reports whether a file's layout is the wanted one, but for its durability.
func has(current, wanted layout.Layout) bool {
	if len(wanted.Servers) == 0 {
		current.Servers = nil
	}
	// What this many servers can't give is certainly another layout.
	shape, err := wanted.Resolve(max(current.StripeCount, len(wanted.Servers), wanted.Copies))
	shape.Durable = current.Durable
	return err == nil && shape.String() == current.String()
}

// createDonor makes the unnamed file with the new layout, unless the file has that already.
func (m *Manager) createDonor(ctx context.Context, dir uint64, current, fields, asked layout.Layout) (donor uint64, needed bool, err error) {
	create := func(wanted layout.Layout) (uint64, bool, error) {
		if has(current, wanted) {
			return 0, false, nil
		}
		donor, err := m.client.CreateDonor(ctx, dir, &wanted)
		return donor, true, err
	}
	wanted := over(fields, current)
	// What is left unset, the copy would take from its folder.
	wanted.MinCopies = max(wanted.MinCopies, 1)
	wanted.Pool, wanted.Spill = cmp.Or(wanted.Pool, layout.DefaultPool), cmp.Or(wanted.Spill, layout.NoSpill)
	donor, needed, err = create(wanted)
	tooWide := errors.Is(err, syscall.ERANGE) || errors.Is(err, syscall.ENXIO)
	if !tooWide || asked.StripeCount != 0 || len(asked.Servers) > 0 {
		return donor, needed, err
	}
	// The width came from the file or its folder, and the pool may be a smaller one, or have shrunk since.
	m.mon.Lock()
	active, err := m.topology.ActiveIn(ctx, wanted.Pool)
	m.mon.Unlock()
	if err != nil {
		return 0, false, err
	}
	wanted.Bands = cmp.Or(asked.Bands, min(wanted.Bands, len(active)))
	return create(topology.Fit(wanted, active))
}
