package layout

import (
	"fmt"
	"strconv"
)

// A Distribution is a pattern in which stripe units are dealt out to objects.
// The zero value is unset.
type Distribution int

// The distributions are those of PVFS2.
const (
	// Simple deals units of StripeSize to the objects in turn.
	Simple Distribution = iota + 1
	// Basic keeps the whole file in one object.
	Basic
	// TwoD divides the objects into Bands bands of equal size, of which the last
	// also takes those left over. The file is striped over one band until each of
	// its objects has BandStripes more units, and then over the next.
	TwoD
	// Variable repeats the list of Strips.
	Variable
)

var distributionNames = [...]struct{ ours, pvfs2 string }{
	0:        {ours: "unset"},
	Simple:   {"simple", "simple_stripe"},
	Basic:    {"basic", "basic_dist"},
	TwoD:     {"twod", "twod_stripe"},
	Variable: {"variable", "varstrip_dist"},
}

func (d Distribution) known() bool { return d >= Simple && d <= Variable }

// String returns "simple", "basic", "twod", "variable" or "unset".
func (d Distribution) String() string {
	if d != 0 && !d.known() {
		return "Distribution(" + strconv.Itoa(int(d)) + ")"
	}
	return distributionNames[d].ours
}

// MarshalText returns the name that String does.
func (d Distribution) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText accepts a distribution's name, or its name in PVFS2, in any
// case.
func (d *Distribution) UnmarshalText(text []byte) error {
	name := word(string(text))
	switch name {
	case "2d", "two_d", "two_dimensional":
		name = TwoD.String()
	case "varstrip":
		name = Variable.String()
	}
	for known := Simple; known <= Variable; known++ {
		if n := distributionNames[known]; name == n.ours || name == n.pvfs2 {
			*d = known
			return nil
		}
	}
	return fmt.Errorf("unknown distribution %s: use simple, basic, twod or variable", quote(string(text)))
}
