package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

const (
	defaultStripeSize  = 1 << 20
	defaultObjects     = 16
	defaultInlineSize  = 16 << 10
	defaultBands       = 2
	defaultBandStripes = 256
)

// Over returns l with its unset fields taken from base, except those that l
// contradicts: a new pool drops a server list, a new stripe count one of another
// length, and a new distribution the parameters of the old one. Fewer copies lower
// the minimum, and a higher minimum raises the copies. If both layouts are valid,
// so is the result.
func (l Layout) Over(base Layout) Layout {
	inherit := func(take func(*Layout)) {
		next := l
		take(&next)
		if next.checkAgreement() == nil {
			l = next
		}
	}
	// Strips come before their distribution, which is of no use without them.
	if len(l.Strips) == 0 {
		inherit(func(l *Layout) { l.Strips = base.Strips })
	}
	if l.Distribution == 0 && (len(base.Strips) == 0 || len(l.Strips) > 0) {
		inherit(func(l *Layout) { l.Distribution = base.Distribution })
	}
	if len(l.Servers) == 0 && (l.Pool == "" || l.Pool == cmp.Or(base.Pool, DefaultPool)) {
		inherit(func(l *Layout) { l.Servers = base.Servers })
	}
	inherit(func(l *Layout) { l.StripeCount = cmp.Or(l.StripeCount, base.StripeCount) })
	inherit(func(l *Layout) { l.StripeSize = cmp.Or(l.StripeSize, base.StripeSize) })
	inherit(func(l *Layout) { l.Bands = cmp.Or(l.Bands, base.Bands) })
	inherit(func(l *Layout) { l.BandStripes = cmp.Or(l.BandStripes, base.BandStripes) })
	l.MinCopies = cmp.Or(l.MinCopies, min(base.MinCopies, cmp.Or(l.Copies, maxCopies)))
	if inherited := cmp.Or(base.Copies, base.MinCopies); l.Copies == 0 && inherited != 0 {
		l.Copies = max(inherited, l.MinCopies)
	}
	l.InlineSize = cmp.Or(l.InlineSize, base.InlineSize)
	l.Durable = cmp.Or(l.Durable, base.Durable)
	l.Pool, l.Spill = cmp.Or(l.Pool, base.Pool), cmp.Or(l.Spill, base.Spill)
	return l.clone()
}

// Resolve returns the layout of a new file in a cluster with that many usable
// servers. It gives a default to every unset field that the distribution uses,
// except Servers. MinCopies, Durable and Pool are set only if they are not the default,
// and Spill never is.
func (l Layout) Resolve(servers int) (Layout, error) {
	if err := l.Validate(); err != nil {
		return Layout{}, err
	}
	l.Distribution = cmp.Or(l.pattern(), Simple)
	l.StripeCount = cmp.Or(l.objects(), max(min(servers, defaultObjects), l.Bands))
	l.Copies = cmp.Or(l.Copies, l.MinCopies, 1)
	if l.MinCopies == 1 {
		l.MinCopies = 0
	}
	if l.Durable == DurableAtClose {
		l.Durable = 0
	}
	where := "the cluster"
	if l.Spill = ""; l.Pool == DefaultPool {
		l.Pool = ""
	} else if l.Pool != "" {
		where = "pool " + string(l.Pool)
	}
	l.InlineSize = cmp.Or(l.InlineSize, defaultInlineSize)
	if l.Distribution == Simple || l.Distribution == TwoD {
		l.StripeSize = cmp.Or(l.StripeSize, defaultStripeSize)
	}
	if l.Distribution == TwoD {
		l.Bands = cmp.Or(l.Bands, min(defaultBands, l.StripeCount))
		l.BandStripes = cmp.Or(l.BandStripes, defaultBandStripes)
	}
	switch {
	case l.Distribution == Variable && len(l.Strips) == 0:
		return Layout{}, errors.New("the variable distribution needs strips: set some, such as 0:32K;1:64K")
	case servers < 1:
		return Layout{}, fmt.Errorf("%s has no usable I/O server: start one", where)
	case l.StripeCount > servers:
		return Layout{}, fmt.Errorf("stripe count %d needs as many I/O servers, but %s has %d: lower it or add servers", l.StripeCount, where, servers)
	case l.Copies > servers:
		return Layout{}, fmt.Errorf("%d copies need as many I/O servers, but %s has %d: use fewer or add servers", l.Copies, where, servers)
	}
	return l.clone(), nil
}

// clone returns l with lists of its own.
func (l Layout) clone() Layout {
	l.Servers = slices.Clone(l.Servers)
	l.Strips = slices.Clone(l.Strips)
	return l
}
