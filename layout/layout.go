// Package layout says which servers hold a file, and in what pattern.
//
// A file is cut into stripe units, which a [Distribution] deals out to a few
// objects, each on a server of its own. A [Layout] may be partly set: a folder
// keeps only the fields that were chosen for it, [Layout.Over] lays a choice
// over what it inherits, and [Layout.Resolve] fills in the rest when a file is
// made.
package layout

// ServerID names an I/O server of a cluster. The first is 1.
type ServerID uint32

// NoInline is the InlineSize of a file that never lives beside its inode.
const NoInline = -1

// A Layout describes how a file is stored. A zero field is unset: it is
// inherited, or takes its default.
type Layout struct {
	// Distribution is the pattern. If it is unset, Strips implies Variable, Bands
	// or BandStripes implies TwoD, and the default is Simple.
	Distribution Distribution `json:"distribution,omitempty"`

	// StripeSize is the size of a stripe unit in Simple and TwoD: a multiple of
	// 4 KiB, up to 1 GiB. The default is 1 MiB.
	StripeSize int64 `json:"stripe_size,omitempty"`

	// StripeCount is the number of objects, up to 256. The default is one for each
	// server, up to 16.
	StripeCount int `json:"stripe_count,omitempty"`

	// Servers names the server of each object. By default the cluster chooses.
	// A list that is to be set must name each server once. That of an existing file
	// may name one twice, as after a drain.
	Servers []ServerID `json:"servers,omitempty"`

	// Copies is the number of servers that hold each object, up to 3. The default
	// is 1.
	Copies int `json:"copies,omitempty"`

	// InlineSize is the size up to which a file lives beside its inode and has no
	// objects: at most 64 KiB, or NoInline. The default is 16 KiB.
	InlineSize int64 `json:"inline_size,omitempty"`

	// Bands is the number of bands in TwoD, and BandStripes the number of stripes
	// that one takes in its turn. PVFS2 calls them num_groups and
	// group_strip_factor. The defaults are 2 and 256.
	Bands       int `json:"bands,omitempty"`
	BandStripes int `json:"band_stripes,omitempty"`

	// Strips lists the stripe units of Variable, up to 1,024. Every object from 0
	// to the highest must appear.
	Strips []Strip `json:"strips,omitempty"`

	// MinCopies is the number of current copies below which an object takes no
	// writes: at most Copies, which it implies if that is unset. The default is 1,
	// which a cluster stores as unset. More needs a cluster of format 2.
	MinCopies int `json:"min_copies,omitempty"`

	// Durable says from when changes of a file, or of the names in a folder, survive
	// a crash. The default is DurableAtClose, which a cluster stores as unset.
	// DurableAtFsync needs a cluster of format 2. This is the one field that can still
	// be changed once a file has been written.
	Durable Durability `json:"durable,omitempty"`

	// Pool has the servers that hold the file. If it is unset, Servers implies it. Otherwise it
	// is DefaultPool, or the largest pool while that has no server. A file in DefaultPool has this
	// unset, and any other pool needs a cluster of format 2.
	Pool Pool `json:"pool,omitempty"`

	// Spill takes the new files while Pool is low on room. The default is NoSpill, which a cluster
	// stores as unset. A file has the Pool that it was given, and no Spill.
	Spill Pool `json:"spill,omitempty"`
}

// A Strip is one stripe unit of the Variable distribution.
type Strip struct {
	Object int   `json:"object"` // the index of the object that holds it
	Size   int64 `json:"size"`   // from 1 byte to 1 PiB
}

// pattern returns the distribution that l names or that its parameters imply,
// or 0.
func (l Layout) pattern() Distribution {
	switch {
	case l.Distribution != 0:
		return l.Distribution
	case len(l.Strips) > 0:
		return Variable
	case l.Bands != 0 || l.BandStripes != 0:
		return TwoD
	}
	return 0
}

// objects returns the number of objects that l names or implies, or 0.
func (l Layout) objects() int {
	switch {
	case l.StripeCount != 0:
		return l.StripeCount
	case len(l.Servers) > 0:
		return len(l.Servers)
	case l.Distribution == Basic:
		return 1
	}
	return stripObjects(l.Strips)
}

func stripObjects(strips []Strip) int {
	n := 0
	for _, s := range strips {
		n = max(n, s.Object+1)
	}
	return n
}
