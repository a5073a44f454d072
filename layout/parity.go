package layout

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	minData, maxData = 2, 16
	maxRedundant     = 4
)

// A Parity says how a file at rest is protected without copies. It is striped over Data objects, and has
// Redundant more of parity. Each is on a server of its own, and any Redundant of them may be lost. The zero value is no parity.
type Parity struct {
	// Data is from 2 to 16.
	Data int `json:"data"`
	// Redundant is from 1 to 4.
	Redundant int `json:"redundant"`
}

// ParseParity returns the parity that a person has typed, such as 4+2.
func ParseParity(typed string) (Parity, error) {
	data, redundant, _ := strings.Cut(typed, "+")
	k, errData := strconv.Atoi(trim(data))
	m, errRedundant := strconv.Atoi(trim(redundant))
	if errData != nil || errRedundant != nil {
		return Parity{}, fmt.Errorf("%s is not a parity: write the servers for data and those for parity, as in 4+2", quote(typed))
	}
	p := Parity{k, m}
	if err := p.Validate(); err != nil {
		return Parity{}, err
	}
	return p, nil
}

// Validate reports why no file can have p. That includes the zero value.
func (p Parity) Validate() error {
	if p.Data < minData || p.Data > maxData || p.Redundant < 1 || p.Redundant > maxRedundant {
		return fmt.Errorf("parity %v is impossible: use %d to %d servers for data, and 1 to %d for parity", p, minData, maxData, maxRedundant)
	}
	return nil
}

// String returns "4+2" and the like.
func (p Parity) String() string { return fmt.Sprintf("%d+%d", p.Data, p.Redundant) }

// IsZero reports whether p stands for no parity.
func (p Parity) IsZero() bool { return p == Parity{} }

// Objects returns how many objects, and so how many servers, a file needs.
func (p Parity) Objects() int { return p.Data + p.Redundant }

// Copies returns how many copies take the place of the parity when a file is written.
func (p Parity) Copies() int { return min(p.Redundant+1, maxCopies) }
