// Package format names and encodes the files in which an I/O server keeps its objects. It has
// no state. Package store describes the order of writes that makes them safe in a crash.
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
//	quarantine/GROUP/INO.INDEX.VERSION, and .sums and .lost: an object that made way
//	quarantine/GROUP/INO.INDEX.VERSION.held: empty, and marks that object as held
//	moving                          the move to the quarantine that is under way
//	moving.sums                     the header that is to take that object's place
//
// The first release knows nothing of the last four, nor of the fields marked * below.
// It overlooks them without harm, and writes zeros in those fields.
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
//	288  * uint64 the latest run that ended in a failure of the disk
//	296  * length of the latest run's mount id, which follows
//
// From offset 512, each run that ended in a power cut has a uint64, and the
// checksum of those 8 bytes as another. A file that is damaged, or missing while there
// are objects, is rebuilt with two such records: 0, and a random number from which the
// runs are then counted. Every run that is not among those counts as cut.
//
// An object exists if its sums file has a header, which is the first sector:
//
//	0    "pfsO"
//	4    checksum of the rest of the sector
//	8    uint64 inode
//	16   uint32 index
//	20   1 if the lost file counts
//	21   number of open ranges
//	22   number of unverified ranges
//	23   * 1 if a power cut has ever come while the object was being changed
//	24   uint64 the run that wrote this header
//	32   uint64 generation
//	40   int64 length; the data file is longer if disk is reserved past it
//	48   int64 synced length
//	56   the open ranges, then the unverified ones: int64 start, int64 end
//	496  * int64 sparse end, unless the ranges reach this far
//	504  * uint64 tail sum, XOR 0x5bd1e9955bd1e995
//
// From offset 512, each 4 KiB block has an entry of two uint32: its sum, and its
// sum before the latest write. A sync settles the entry, making the two equal.
// A sum covers the block padded with zeros. 0 means a hole, which must read as
// zeros, so a block whose checksum is 0 has the sum 1. Both files are sparse.
// If the second number is the complement of the first, the sum is a guess.
//
// The lost file is "pfsL", a checksum of the rest, and ranges as in the header.
// It is only ever replaced whole.
//
// The moving file is a sector of zeros, or else "pfsQ", a checksum of the rest, uint64
// inode, uint32 index, uint32 group, uint64 version, and 1 if moving.sums counts.
//
// A layer, which needs format 2, is an object with the blocks that snapshots need of another.
// Its INDEX is that of the other, plus 4096 times the layer's number. It has each saved block
// 2 MiB past the block's own offset, and zeros for those that it lacks. A saved block of zeros
// starts with the SHA-256 of "CLUSTER INO.INDEX SNAPSHOT". The first block is its label:
//
//	0    "pfsS"
//	4    checksum of the next 24 bytes
//	8    uint64 the snapshot for which it was made
//	16   uint64 the snapshot of the last layer that was merged into it
//	24   int64 the offset from which the bytes that it lacks were zeros
package format
