package layouts

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// MigrateToParity has the servers give a file parity, and the fields that l has. One that
// is too small for that gets the copies that a write would give it, unless it has more.
func (m *Manager) MigrateToParity(ctx context.Context, dir, ino uint64, scheme layout.Parity, l layout.Layout) (changed, tooSmall bool, err error) {
	outcome, err := m.convert(ctx, ino, scheme, l)
	if err != nil {
		return false, false, err
	}
	if outcome == wire.Conversion_CONVERSION_TOO_SMALL {
		current, err := m.Get(ctx, ino)
		if err == nil {
			l.Copies = max(current.Copies, scheme.Copies())
			changed, err = m.Migrate(ctx, dir, ino, l)
		}
		return changed, true, err
	}
	if l.Durable != 0 {
		changed, err = m.migrateDurability(ctx, dir, ino, l)
	}
	return changed || outcome == wire.Conversion_CONVERSION_DONE, false, err
}

// migrateWithParity is migrate for a file that has parity. That takes so much less room that it is given up
// only when copies are asked for, and never for the sake of the file's folder.
func (m *Manager) migrateWithParity(ctx context.Context, ino uint64, scheme layout.Parity, asked layout.Layout) (bool, error) {
	if asked.Durable = 0; asked.String() == "" {
		return false, nil
	}
	if asked.Copies != 0 {
		scheme = layout.Parity{}
	}
	outcome, err := m.convert(ctx, ino, scheme, asked)
	if err == nil && scheme.IsZero() && outcome == wire.Conversion_CONVERSION_NEEDLESS {
		err = ErrKeepsChanging // a write has taken its parity meanwhile
	}
	return outcome == wire.Conversion_CONVERSION_DONE, err
}

func (m *Manager) schemeOf(ctx context.Context, ino uint64) (layout.Parity, error) {
	n := m.client.Enter(ino)
	defer n.Leave()
	if err := n.Refresh(ctx); err != nil {
		return layout.Parity{}, err
	}
	return n.Meta().Scheme(), nil
}

// convert waits for the end of a conversion. The server gives up one that makes no progress.
func (m *Manager) convert(ctx context.Context, ino uint64, scheme layout.Parity, fields layout.Layout) (wire.Conversion, error) {
	n := m.client.Enter(ino)
	defer n.Leave()
	// A file that this client has only just made is not known to the server yet.
	if err := n.Refresh(ctx); err != nil {
		return 0, err
	}
	fields.Durable = 0
	for {
		reply, err := n.Convert(ctx, &wire.ConvertRequest{Layout: wire.FromLayout(fields), Data: uint32(scheme.Data), Parity: uint32(scheme.Redundant)})
		if wire.Unsupported(err) {
			err = wire.ErrParityFormat
		} else if errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("%w: %w", wire.ErrNoRoomForFile, err)
		}
		if err != nil || reply.State != wire.Conversion_CONVERSION_WORKING {
			return reply.GetState(), err
		}
	}
}
