package wire

// A metadata server that can't rule out that its folder has gone back in time may
// give out an inode number again. It names new objects after the inode and a random
// tag, so that they can't be those of the earlier file.
const (
	taggedBit = 1 << 63
	// MaxTaggedIno is the highest inode number that leaves room for a tag.
	MaxTaggedIno = 1<<32 - 1
)

// TaggedName returns what the objects of an inode are named after under a tag, of
// which 31 bits count.
func TaggedName(tag uint32, ino uint64) uint64 { return taggedBit | uint64(tag)<<32 | ino }

// InodeOfName returns the inode that objects of that name were made for. A migration
// passes them on to another.
func InodeOfName(name uint64) uint64 {
	if name&taggedBit != 0 {
		return name & MaxTaggedIno
	}
	return name
}
