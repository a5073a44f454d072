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
//	22   number of doubtful ranges
//	23   * 1 if a power cut has ever come while the object was being changed
//	24   uint64 the run that wrote this header
//	32   uint64 generation
//	40   int64 length; the data file is longer if disk is reserved past it
//	48   int64 synced length
//	56   the open ranges, then the doubtful ones: int64 start, int64 end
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
// # When the process dies
//
// A write stores the entries, then the data, then the header if the tail changed,
// and syncs nothing. The kernel keeps that order, so every block matches one of
// its two sums. The next run syncs the disk before it starts. When it first uses
// the object, it settles each entry on the sum that matches, and drops what lies
// past the length. A write that fails, as on a full disk, is mended the same way.
//
// # When the power fails
//
// A run that did not stop cleanly ended in a power cut if the boot id has changed, or
// the mount id has: a filesystem that is mounted anew has lost its unsynced writes too.
// Now any sector of either file may be old or new. The header says which blocks this
// can affect.
//
// The tail is the blocks that hold bytes past the synced length, which rises only
// once the data, the entries and the names are durable. A tail block that fails its
// sum is lost. In the others a zero can't be told from a forgotten write, so each is
// lost from its first zero on, with two exceptions:
//
//   - The tail sum is a hash of the tail's sums as they were when the header was
//     written. If the entries still give it and every block matches, the tail is just
//     what a sync at that moment would have left, and all of it is kept.
//   - Before a write leaves a gap below the size that the request names, that size is
//     durably recorded as the sparse end, or less if the filesystem allows no such file.
//     The object comes out of a power cut at least that long, and its holes up to there
//     stay holes. Without a size, the end of the gap is recorded instead, if the object is
//     synced and the gap is reserved or at least 16 MiB long. A background sync that finds
//     the object idle clears the field.
//
// After a run that ended in a failure of the disk, no data in the tail is kept, since
// the kernel may show writes that it has dropped.
//
// Before a block below the synced length is changed, the 32 MiB zone around it is
// durably recorded as open, with the zones of the hole that follows it. It stays so
// until a background sync finds it idle, so steady overwriting pays for no sync. After a
// power cut, open ranges become doubtful. The first request to touch a doubtful zone
// settles each entry on the sum that matches. A block that matches neither is lost if
// it was a hole. Any other holds, for each sector, the synced bytes or newer ones, and
// gets a guess: the sum of what it holds.
//
// So damage goes unseen only in a zone that was being overwritten when the power
// failed, and then leaves a guess. And a write to a hole below the synced length or
// the sparse end that left no trace at all reads as the hole did.
//
// # Guesses
//
// A guess is no evidence against another copy. Digests list guessed blocks, a read may
// ask to fail at one, and a patch never prefers one to a proven block. A sum stays a
// guess until a write or a punch replaces the whole block, or it is accepted. Such a
// change is announced as a guess too, and the next sync settles it as proven. A block
// that is copied from a guess is a guess on its new server too.
//
// # Lost bytes
//
// Reading a lost byte is an error. So is reading a block that fails its sum, or
// a byte between the object's length and the end that the request names. A change
// that would hide one of those records it as lost first. Writing, punching or
// cutting lost bytes heals them, once the change is durable. A request waits for
// that, unless it is mending: then the lost file lists them until the next sync.
//
// # Unknown objects
//
// An object is unknown, and not missing, if its header is damaged, if the disk fails
// a read that is needed, or if its data file holds bytes but has no header. A crash
// can leave the last too, but then it can't be told from damage. Such a stranded file
// reads as no object, and a write moves it to the quarantine. A failed read concerns
// only its object. After every 32 such objects the disk is tested with a durable
// write, and the store stops if that fails.
//
// # Quarantine
//
// A version is the time of the move in nanoseconds, raised until it is new. The move
// is durably recorded, then the sums file is renamed, then the others, and last any
// successor's header takes the object's place. A start finishes the recorded move if
// the object has no sums file. A successor has no data file, so all its bytes are lost.
//
// An object that must not be served, on a disk too full to move it, is withdrawn: its
// header starts with "pfsW" instead, which is a bad header anywhere but in the quarantine.
//
// # Cuts
//
// The header takes a new generation only once the cut is durable, and the object
// is locked until the header is too. So a crash can repeat a cut, but never over
// newer data.
package store
