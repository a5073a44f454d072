// Package store keeps an I/O server's objects on a local disk.
//
// # Stored format
//
// Numbers are little-endian. Checksums are CRC32C. In names, GROUP and INDEX
// are decimal and INO is hexadecimal.
//
//	runs                            which runs of the server ended in a power cut
//	objects/GROUP/INO.INDEX         the object's bytes, each at its own offset
//	objects/GROUP/INO.INDEX.sums    its header and the checksums of its blocks
//	objects/GROUP/INO.INDEX.lost    its lost ranges, if it has any
//
// A run is one life of the server, numbered from 1. The runs file is changed in
// place, so that a server starts on a full disk. Its first sector holds:
//
//	0    "pfsR"
//	4    checksum of the rest of the sector
//	8    uint64 the latest run
//	16   uint64 restarts: how many runs ended in a power cut
//	24   1 if the latest run stopped cleanly
//	25   length of its boot id, which follows
//
// From offset 512, each run that ended in a power cut has a uint64, and the
// checksum of those 8 bytes as another.
//
// An object exists if its sums file has a header, which is the first sector:
//
//	0    "pfsO"
//	4    checksum of the rest of the sector
//	8    uint64 inode
//	16   uint32 index
//	20   1 if the lost file counts
//	21   number of open ranges
//	22   number of doubtful ranges
//	24   uint64 the run that wrote this header
//	32   uint64 generation
//	40   int64 length; the data file is longer if disk is reserved past it
//	48   int64 synced length
//	56   the open ranges, then the doubtful ones: int64 start, int64 end
//
// From offset 512, each 4 KiB block has an entry of two uint32: its sum, and its
// sum before the latest write. A sync settles the entry, making the two equal.
// A sum covers the block padded with zeros. 0 means a hole, which must read as
// zeros, so a block whose checksum is 0 has the sum 1. Both files are sparse.
//
// The lost file is "pfsL", a checksum of the rest, and ranges as in the header.
// It is only ever replaced whole.
//
// # When the process dies
//
// A write stores the entries, then the data, then the header if the object grew,
// and syncs nothing. The kernel keeps that order, so every block matches one of
// its two sums. The next run syncs the disk before it starts. When it first uses
// the object, it settles each entry on the sum that matches, and drops what lies
// past the length. A write that fails, as on a full disk, is mended the same way.
//
// # When the power fails
//
// Now any sector of either file may be old or new. The header says which blocks
// this can affect:
//
//   - Past the synced length nothing is trusted, since a hole there can't be told
//     from a forgotten write. Those bytes become lost. The synced length rises
//     only once the data, the entries and the names are durable.
//   - Before a block below the synced length is changed, the 32 MiB zone around it
//     is durably recorded as open. It stays so until a background sync finds it
//     idle, so steady overwriting pays for no sync. After a power cut, open ranges
//     become doubtful. The first request to touch a doubtful zone gives its blocks
//     the sums of what they hold: for each sector, the synced bytes or newer ones.
//     A block whose entry shows that a write to a hole did not arrive is lost.
//
// So damage goes unseen only in a zone that was being overwritten when the power
// failed, and only until that zone is next used. And a write to a hole below the
// synced length that left no trace at all reads as the hole did.
//
// # Lost bytes
//
// Reading a lost byte is an error. So is reading a block that fails its sum, or
// a byte between the object's length and the end that the request names. A change
// that would hide one of those records it as lost first. Writing, punching or
// cutting lost bytes heals them, once the change is durable.
//
// # Cuts
//
// The header takes a new generation only once the cut is durable, and the object
// is locked until the header is too. So a crash can repeat a cut, but never over
// newer data.
package store
