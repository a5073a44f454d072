package layout

import "cmp"

// Unset clears the field that a key of [Layout.Set] names, together with those that
// would keep it in force or make no sense without it. So stripe_count and servers
// clear each other, copies clears min_copies, and distribution clears the bands and
// strips. pool clears spill, and leaves of the servers only their number. On an error
// l is unchanged.
func (l *Layout) Unset(key string) error {
	switch key = word(key); key {
	case "distribution", "dist_name":
		l.Distribution, l.Bands, l.BandStripes, l.Strips = 0, 0, 0, nil
	case "dist_params":
		l.StripeSize, l.Bands, l.BandStripes = 0, 0, 0
		l.unsetStrips()
	case "stripe_size":
		l.StripeSize = 0
	case "stripe_count", "num_dfiles", "servers":
		l.StripeCount, l.Servers = 0, nil
	case "copies":
		l.Copies, l.MinCopies = 0, 0
	case "min_copies":
		l.MinCopies = 0
	case "inline_size":
		l.InlineSize = 0
	case "bands":
		l.Bands = 0
	case "band_stripes":
		l.BandStripes = 0
	case "strips":
		l.unsetStrips()
	case "durable":
		l.Durable = 0
	case "pool":
		l.StripeCount = cmp.Or(l.StripeCount, len(l.Servers))
		l.Pool, l.Spill, l.Servers = "", "", nil
	case "spill":
		l.Spill = ""
	default:
		return unknownKey(key)
	}
	return nil
}

func (l *Layout) unsetStrips() {
	if l.Strips = nil; l.Distribution == Variable {
		l.Distribution = 0
	}
}
