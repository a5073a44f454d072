// Package store keeps an I/O server's objects on a local disk.
//
// It decides in which order an object's files are changed, and recovers an object after a
// crash. Package format gives each stored byte. The parts below it each own one thing:
//
//	objectcache which objects are open, and which have unsynced changes
//	syncer      when objects are synced, and the order of the steps of a sync
//	blockfile   the data of one object and the checksums of its blocks
//	allocation  which parts of one object have disk, written or reserved
//	lostlist    which bytes of one object are lost
//	quarantine  the files of objects that had to make way
//	listing     the names of a group's objects, a page at a time
//	volume      the disk as a whole: its folders, its syncs, and when it counts as failed
//	runlog      which runs of the server ended in a power cut
//	watchdog    whether the disk hangs
//
// # When the process dies
//
// A write stores the entries, then the data, then the header if the tail changed,
// and syncs nothing. The kernel keeps that order, so every block matches one of
// its two sums. The next run syncs the disk before it starts. When it first uses
// the object, it settles each entry on the sum that matches, and drops what lies
// past the length. A write that fails, as on a full disk, is repaired the same way.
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
// power cut, open ranges become unverified. The first request to touch such a zone
// settles each entry on the sum that matches. A block that matches neither is lost if
// it was a hole. Any other holds, for each sector, the synced bytes or newer ones, and
// gets a guess: the sum of what it holds.
//
// So damage goes unseen only in a zone that was being overwritten when the power
// failed, and then leaves a guess. And a write to a hole below the synced length or
// the sparse end that left no trace at all reads as the hole did.
//
// In a layer, a block whose first write was torn by a power cut becomes a hole again, since the
// original is overwritten only after that has been synced. So a sync of saved blocks need not settle
// their entries, and flushes both files at once. An entry is settled only once its block is durable,
// and from then on a block that fails its sum is lost.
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
// cutting lost bytes clears them, once the change is durable. A request waits for
// that, unless it is a repair: then the lost file lists them until the next sync.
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
