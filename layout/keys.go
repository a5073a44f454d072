package layout

import (
	"fmt"
	"strings"
)

// keys names the fields, in the order of a layout's text.
var keys = []string{
	"distribution", "stripe_size", "stripe_count", "servers", "copies", "min_copies",
	"inline_size", "bands", "band_stripes", "strips", "durable", "pool", "spill",
}

// Set sets one field from text, as a person would type it. On an error l is
// unchanged. Set checks the value's range, and leaves it to [Layout.Validate]
// to check the fields against each other.
//
//	distribution   simple, basic, twod or variable
//	stripe_size    4M, 4m, 4MB, 4MiB and 4194304 are the same
//	stripe_count   8
//	servers        1,3,4
//	copies         2
//	min_copies     2
//	inline_size    a size, or off
//	bands          2
//	band_stripes   256
//	strips         0:32K;1:64K
//	durable        close or fsync
//	pool           ssd, or default
//	spill          hdd, or none, which off means too
//
// It also takes the keys and values of PVFS2:
//
//	dist_name      simple_stripe, basic_dist, twod_stripe or varstrip_dist
//	dist_params    strip_size:65536,num_groups:2,group_strip_factor:256 or strips:0:32K;1:64K
//	num_dfiles     8, or 0 for unset
func (l *Layout) Set(key, value string) error {
	next := *l
	if err := next.parse(word(key), value); err != nil {
		return err
	}
	if err := next.checkRanges(); err != nil {
		return err
	}
	*l = next
	return nil
}

func (l *Layout) parse(key, value string) (err error) {
	switch key {
	case "distribution", "dist_name":
		return l.Distribution.UnmarshalText([]byte(value))
	case "stripe_size":
		l.StripeSize, err = parseSize(value)
	case "stripe_count":
		l.StripeCount, err = parseCount(value)
	case "servers":
		l.Servers, err = parseServers(value)
	case "copies":
		l.Copies, err = parseCount(value)
	case "min_copies":
		l.MinCopies, err = parseCount(value)
	case "inline_size":
		l.InlineSize, err = parseInlineSize(value)
	case "bands":
		l.Bands, err = parseCount(value)
	case "band_stripes":
		l.BandStripes, err = parseCount(value)
	case "strips":
		l.Strips, err = parseStrips(value)
	case "durable":
		err = l.Durable.UnmarshalText([]byte(value))
	case "pool":
		l.Pool, err = ParsePool(value)
	case "spill":
		l.Spill, err = parseSpill(value)
	case "dist_params":
		err = l.parseDistParams(value)
	case "num_dfiles":
		l.StripeCount, err = parseNumDfiles(value)
	default:
		return unknownKey(key)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func unknownKey(key string) error {
	return fmt.Errorf("unknown layout key %s: use one of %s", quote(key), strings.Join(keys, ", "))
}

// Get returns one field in a form that [Layout.Set] takes. It reports false for
// an unknown key or an unset field.
func (l Layout) Get(key string) (string, bool) {
	value := l.format(word(key))
	return value, value != ""
}

func (l Layout) format(key string) string {
	switch key {
	case "distribution":
		if l.Distribution != 0 {
			return l.Distribution.String()
		}
	case "stripe_size":
		if l.StripeSize != 0 {
			return formatSize(l.StripeSize)
		}
	case "stripe_count", "num_dfiles":
		return formatCount(l.StripeCount)
	case "servers":
		return formatServers(l.Servers)
	case "copies":
		return formatCount(l.Copies)
	case "min_copies":
		return formatCount(l.MinCopies)
	case "inline_size":
		if l.InlineSize == NoInline {
			return "off"
		}
		if l.InlineSize != 0 {
			return formatSize(l.InlineSize)
		}
	case "bands":
		return formatCount(l.Bands)
	case "band_stripes":
		return formatCount(l.BandStripes)
	case "strips":
		return formatStrips(l.Strips, formatSize)
	case "durable":
		if l.Durable != 0 {
			return l.Durable.String()
		}
	case "pool":
		return string(l.Pool)
	case "spill":
		return string(l.Spill)
	case "dist_name":
		if l.Distribution.known() {
			return distributionNames[l.Distribution].pvfs2
		}
	case "dist_params":
		return l.formatDistParams()
	}
	return ""
}
