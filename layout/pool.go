package layout

import (
	"fmt"
	"regexp"
	"strings"
)

// A Pool names a set of I/O servers, such as those with fast disks. Each server is in one.
// A name has up to 32 lower-case letters, digits, dots, dashes and underscores, and starts
// with a letter or a digit.
type Pool string

const (
	// DefaultPool has the servers that were started without a pool.
	DefaultPool Pool = "default"
	// NoSpill is the Spill of a layout whose files go to no other pool, whatever it would inherit.
	NoSpill Pool = "none"
	// spillOff is taken for NoSpill, since other settings are turned off with that word.
	spillOff Pool = "off"
)

var poolName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,31}$`)

// ParsePool returns the pool that a person has typed, in any case.
func ParsePool(typed string) (Pool, error) {
	p := foldPool(typed)
	if err := p.Validate(); err != nil {
		return "", err
	}
	return p, nil
}

func foldPool(typed string) Pool { return Pool(strings.ToLower(trim(typed))) }

// Validate reports why p can't be the name of a pool.
func (p Pool) Validate() error {
	switch {
	case p == NoSpill, p == spillOff:
		return fmt.Errorf("no pool can be named %s: the servers without a pool are in the one named %s", p, DefaultPool)
	case !poolName.MatchString(string(p)):
		return fmt.Errorf("%.60q is not a pool's name: use up to 32 of a-z, 0-9, dot, dash and underscore, with a letter or digit first", string(p))
	}
	return nil
}

func parseSpill(typed string) (Pool, error) {
	if p := foldPool(typed); p == NoSpill || p == spillOff {
		return NoSpill, nil
	}
	return ParsePool(typed)
}

func (l Layout) checkPools() error {
	if l.Pool != "" {
		if err := l.Pool.Validate(); err != nil {
			return err
		}
	}
	if l.Spill != "" && l.Spill != NoSpill {
		return l.Spill.Validate()
	}
	return nil
}
