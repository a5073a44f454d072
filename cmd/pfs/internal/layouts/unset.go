package layouts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// allFields stands for the whole layout in --unset.
const allFields = "all"

// keysToUnset returns the keys of [layout.Layout.Unset] that --unset names, or only allFields.
func keysToUnset(cmd *cobra.Command, typed []string) (keys []string, err error) {
	if len(typed) == 0 && cli.Typed(cmd.Flags(), "unset") {
		return nil, errors.New("--unset names no field: give some, such as stripe-size,copies, or all")
	}
	for _, field := range typed {
		key := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(strings.TrimSpace(field), "-")), "-", "_")
		if err := new(layout.Layout).Unset(key); err != nil && key != allFields {
			return nil, fmt.Errorf("--unset: %w, or all", err)
		}
		if cli.Typed(cmd.Flags(), strings.ReplaceAll(key, "_", "-")) {
			return nil, fmt.Errorf("%s is both set and unset: leave one out", key)
		}
		keys = append(keys, key)
	}
	if slices.Contains(keys, allFields) {
		return []string{allFields}, nil
	}
	return keys, nil
}

// unsetLayout uses a mount's xattrs if it can, as setLayout does.
func unsetLayout(ctx context.Context, p locate.Place, keys []string) error {
	if p.Mounted {
		return explainRefusal(p, removeLayoutXattrs(p.Typed, keys))
	}
	return p.InSession(ctx, func(c *client.Client) error {
		if keys[0] == allFields {
			return p.Explain(c.ClearLayout(ctx, p.Name))
		}
		return p.Explain(c.UnsetLayout(ctx, p.Name, keys...))
	})
}

func removeLayoutXattrs(path string, keys []string) error {
	if _, err := statForLayout(path); err != nil {
		return err
	}
	if keys[0] == allFields {
		return unix.Removexattr(path, wire.XattrLayout)
	}
	// Each is a change of its own. The copies go first, so that a refusal of those changes nothing.
	rank := func(key string) int { return slices.Index([]string{"min_copies", "copies"}, key) }
	slices.SortStableFunc(keys, func(a, b string) int { return rank(b) - rank(a) })
	for _, key := range keys {
		if err := unix.Removexattr(path, wire.XattrLayoutPrefix+key); err != nil {
			return err
		}
	}
	return nil
}
