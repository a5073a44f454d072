package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

const (
	stripeAlign    = 4 << 10
	maxStripeSize  = 1 << 30
	maxObjects     = 256
	maxCopies      = 3
	maxInlineSize  = 64 << 10
	maxBandStripes = 1 << 20
	maxStrips      = 1 << 10
	maxStripSize   = 1 << 50 // so that a whole list is no longer than the largest file
)

// Validate reports the first field that is out of range, or that contradicts
// another. Unset fields are valid.
func (l Layout) Validate() error {
	if err := l.checkRanges(); err != nil {
		return err
	}
	return l.checkAgreement()
}

// checkRanges checks each field on its own.
func (l Layout) checkRanges() error {
	switch {
	case l.Distribution != 0 && !l.Distribution.known():
		return fmt.Errorf("unknown distribution %d: use simple, basic, twod or variable", l.Distribution)
	case l.StripeSize < 0 || l.StripeSize > maxStripeSize || l.StripeSize%stripeAlign != 0:
		return fmt.Errorf("stripe size %s is impossible: use a multiple of 4KiB from 4KiB to 1GiB", formatSize(l.StripeSize))
	case l.StripeCount < 0 || l.StripeCount > maxObjects:
		return fmt.Errorf("stripe count %d is impossible: use 1 to %d", l.StripeCount, maxObjects)
	case l.Copies < 0 || l.Copies > maxCopies:
		return fmt.Errorf("%d copies are impossible: use 1 to %d", l.Copies, maxCopies)
	case l.MinCopies < 0 || l.MinCopies > maxCopies:
		return fmt.Errorf("a minimum of %d copies is impossible: use 1 to %d", l.MinCopies, maxCopies)
	case l.InlineSize < NoInline || l.InlineSize > maxInlineSize:
		return fmt.Errorf("inline size %s is impossible: use at most 64KiB, or off", formatSize(l.InlineSize))
	case l.Bands < 0 || l.Bands > maxObjects:
		return fmt.Errorf("%d bands are impossible: use 1 to %d", l.Bands, maxObjects)
	case l.BandStripes < 0 || l.BandStripes > maxBandStripes:
		return fmt.Errorf("%d band stripes are impossible: use 1 to %d", l.BandStripes, maxBandStripes)
	case l.Durable < 0 || l.Durable > DurableAtFsync:
		return fmt.Errorf("unknown durability %d: use close or fsync", l.Durable)
	}
	if err := cmp.Or(checkServers(l.Servers), l.checkPools()); err != nil {
		return err
	}
	return checkStrips(l.Strips)
}

func checkServers(servers []ServerID) error {
	if len(servers) > maxObjects {
		return fmt.Errorf("the list has %d servers: name at most %d", len(servers), maxObjects)
	}
	for i, id := range servers {
		if id == 0 {
			return errors.New("there is no I/O server 0: their ids start at 1")
		}
		if slices.Contains(servers[:i], id) {
			return fmt.Errorf("server %d is listed twice: name each server once", id)
		}
	}
	return nil
}

func checkStrips(strips []Strip) error {
	if len(strips) > maxStrips {
		return fmt.Errorf("the list has %d strips: use at most %d", len(strips), maxStrips)
	}
	var seen [maxObjects]bool
	for _, s := range strips {
		if s.Object < 0 || s.Object >= maxObjects {
			return fmt.Errorf("a strip names object %d: use 0 to %d", s.Object, maxObjects-1)
		}
		if s.Size < 1 || s.Size > maxStripSize {
			return fmt.Errorf("strip size %s is impossible: use 1 byte to 1PiB", formatSize(s.Size))
		}
		seen[s.Object] = true
	}
	n := stripObjects(strips)
	if missing := slices.Index(seen[:n], false); missing >= 0 {
		return fmt.Errorf("object %d has no strip: give one to every object from 0 to %d", missing, n-1)
	}
	return nil
}

// checkAgreement checks the fields against each other.
func (l Layout) checkAgreement() error {
	d, n := l.pattern(), l.objects()
	switch {
	case len(l.Servers) > 0 && len(l.Servers) != n:
		return fmt.Errorf("stripe count %d contradicts the list of %d servers: leave the count out", n, len(l.Servers))
	case len(l.Strips) > 0 && d != Variable:
		return fmt.Errorf("the %s distribution has no strips: leave them out, or use variable", d)
	case (l.Bands != 0 || l.BandStripes != 0) && d != TwoD:
		return fmt.Errorf("the %s distribution has no bands: leave them out, or use twod", d)
	case l.StripeSize != 0 && (d == Basic || d == Variable):
		return fmt.Errorf("the %s distribution has no stripe size: leave it out, or use simple or twod", d)
	case d == Basic && n != 1:
		return fmt.Errorf("the basic distribution has one object, not %d: use simple to stripe a file", n)
	case len(l.Strips) > 0 && stripObjects(l.Strips) != n:
		return fmt.Errorf("the strips name %d objects, but the stripe count or server list has %d: make them agree", stripObjects(l.Strips), n)
	case n != 0 && l.Bands > n:
		return fmt.Errorf("%d bands need as many objects, but there are %d: use fewer bands or a higher stripe count", l.Bands, n)
	case l.Copies != 0 && l.MinCopies > l.Copies:
		return fmt.Errorf("a minimum of %d copies needs as many copies, but the layout has %d: lower the minimum or use more copies", l.MinCopies, l.Copies)
	}
	return nil
}
