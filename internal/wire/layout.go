package wire

import "github.com/pfs/pfs/layout"

// FromLayout returns the message for l, which must be valid: a number out of
// range may not survive the conversion.
func FromLayout(l layout.Layout) *Layout {
	m := &Layout{
		Distribution: uint32(l.Distribution),
		StripeSize:   l.StripeSize,
		StripeCount:  uint32(l.StripeCount),
		Copies:       uint32(l.Copies),
		MinCopies:    uint32(l.MinCopies),
		InlineSize:   l.InlineSize,
		Bands:        uint32(l.Bands),
		BandStripes:  uint32(l.BandStripes),
		Durable:      uint32(l.Durable),
		Pool:         string(l.Pool),
		Spill:        string(l.Spill),
	}
	for _, id := range l.Servers {
		m.Servers = append(m.Servers, uint32(id))
	}
	for _, s := range l.Strips {
		m.Strips = append(m.Strips, &Strip{Object: uint32(s.Object), Size: s.Size})
	}
	return m
}

// Value returns the layout that l describes, unchecked. A nil l gives the zero
// layout.
func (l *Layout) Value() layout.Layout {
	if l == nil {
		return layout.Layout{}
	}
	v := layout.Layout{
		Distribution: layout.Distribution(l.Distribution),
		StripeSize:   l.StripeSize,
		StripeCount:  int(l.StripeCount),
		Copies:       int(l.Copies),
		MinCopies:    int(l.MinCopies),
		InlineSize:   l.InlineSize,
		Bands:        int(l.Bands),
		BandStripes:  int(l.BandStripes),
		Durable:      layout.Durability(l.Durable),
		Pool:         layout.Pool(l.Pool),
		Spill:        layout.Pool(l.Spill),
	}
	for _, id := range l.Servers {
		v.Servers = append(v.Servers, layout.ServerID(id))
	}
	for _, s := range l.Strips {
		v.Strips = append(v.Strips, layout.Strip{Object: int(s.GetObject()), Size: s.GetSize()})
	}
	return v
}

// DurableAtFsync reports whether l, which may be nil, lets changes wait for an fsync.
func (l *Layout) DurableAtFsync() bool {
	return layout.Durability(l.GetDurable()) == layout.DurableAtFsync
}

// FirstFormatRefusal returns the error with which a cluster of the first format refuses l,
// which may be nil. It returns nil if that format has all of l's fields.
func FirstFormatRefusal(l *layout.Layout) error {
	switch {
	case l == nil:
	case l.MinCopies > 1:
		return ErrMinCopiesFormat
	case l.Durable == layout.DurableAtFsync:
		return ErrDurableFormat
	case NeedsPools(*l):
		return ErrPoolsFormat
	}
	return nil
}
