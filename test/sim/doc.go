// Package sim runs the real servers and the real client engine in one process, on a
// fake clock, network and disks, and checks them against a model while faults overlap.
//
//	go test ./test/sim                                   # seeds from 1 on, for 15 seconds or -for 1m
//	go test ./test/sim -v -faults 100000 -timeout 0      # new seeds
//	go test ./test/sim -v -seed 7 -trace                 # one seed, with every call and log line
//	go test ./test/sim -only power,lose                  # or -without; a wrong name lists the kinds
//
// # Seeds
//
// A seed fixes the size of the cluster, which faults come in which round, when each is
// due and how long it lasts, and the random numbers behind every call of the clients. It
// does not fix the order in which goroutines run, the order of Go's maps, or the names
// and tags that the servers draw. What a fault finds to harm, and which call a number
// stands for, depend on those in turn. So a failure may need several runs of its seed
// (-count 20) to come again, and it prints its trace the first time.
//
// # Rounds
//
// In a round the clients change some of the files while up to twenty faults, commands
// and mistakes overlap. Any call may fail then, but none may hang or give a wrong byte.
// Then the faults end, and the cluster must settle. Every file is read, status is
// compared with what the reads gave, and a scrub repairs the copies for the next round.
//
// # The model
//
// A file is a list of changes (content_test.go). A byte may have the value of the newest
// change to it that is firm, or of any newer one. A change stops being firm if its call
// or its flush fails, or if every current copy loses power before it is synced. A sync
// that succeeds makes the changes through its own descriptor firm again.
//
// A read of a settled cluster may fail only where an unsynced change has stopped being
// firm in that way, or where the faults have left no good copy that provably missed no
// write (copies_test.go). The model learns from the cluster's map where copies are, and
// from the faults themselves which are harmed. It is lenient in these ways:
//
//   - A copy that is harmed counts as bad until the round's scrub, and so does one that
//     is made from the others meanwhile.
//   - A copy that has been told to leave does not count. If the members turn out to be
//     bad, it goes to the quarantine, and only pfs recover gets its bytes back.
//   - An older copy of a damaged file may be deleted once a member has had the same bytes.
//   - A power cut during a write may take the holes in the blocks that it touches, even if
//     the client then repeats the write.
//   - After a power cut, a garbled block may be served, and migrated, if it has no good copy
//     or all copies were in the middle of a write to it.
//   - A file may grow by a block of lost bytes if it loses every copy of an object.
//   - Status may count a file that reads, if a write to one of its holes would meet an
//     object of which no copy is left.
//   - A server that loses power, or whose folder is copied, counts as a good old copy only
//     for files that were last written ten seconds before. For a file with which a power
//     cut has interrupted it, that holds after a clean stop too.
//   - Where a write has failed, the copy on a disk that was full counts as harmed.
//   - A file that has changed since a backup is not checked after the restore, and any
//     other may then grow by what a failed write has left past its end.
//
// # Durability at fsync
//
// In a seed that is even, the root and most files have --durable fsync, and files are made and
// removed more often. A change or a rename that has returned is then a promise (promises_test.go).
// It is in doubt once its client has died, been evicted or lost contact, unless another client has
// opened or read the file before that, or its own has synced any file, or a second has passed.
// In return the model asks for more than by default: a change counts as synced after that
// second, and so does a closed file after any sync by its client. It is lenient in these ways:
//
//   - The second runs only from when the cluster has settled until the next fault begins.
//   - A sync that fails may have reported the loss of any of its client's promises, so a later
//     one says nothing of their bytes. A migration that fails counts as such a sync.
//   - Any of the promises in doubt may be lost. It is TestLog that checks their order.
//
// # Pools
//
// In every third seed there are two pools of three servers. Files are made in either, may spill, and
// migrate between them, and servers change pools amid the other faults. Once the cluster has settled,
// each file must be in a pool that was asked for, with all its copies (pools_test.go).
//
// # Limits
//
// One file takes one call at a time: test/coherence has calls that race, and
// fallocate_test.go has writes that race with the undoing of a failed fallocate. Files are small,
// the store is Pebble, and there is no kernel above the engine, but for a read that goes
// by whole pages as the kernel's would. A server has one or two groups of each kind.
//
// # The log of changes
//
// TestLog has a model of its own, of names, in the files log*_test.go.
//
//	go test ./test/sim -run TestLog -v -for 5m
//
// Two programs make random changes through the Go API, in folders that are durable at fsync
// and in default ones. Each has folders of its own, and names of its own in two folders that
// they share. There they also race to create the same names. One may have a user key, and
// the other a second thread. Each thread is a writer. Another client looks meanwhile.
//
// In a round, servers restart, connections break, quotas are set, the metadata disk fills, or
// a folder is closed to a writer's user key. None of that may cost an acknowledged change. A
// call may be refused for such a reason, but a close or an fsync may not. Then a writer may be
// killed or evicted, or all machines may lose power.
//
// A writer's history is the list of the trees that its calls have led to. After its loss, the
// real tree must be one of those that nothing has ruled out. A tree is ruled out by a later
// fsync, by a later change in a default folder, by a later change that has had a second to
// arrive, and by another client that has seen something else since. The model is lenient in
// these ways:
//
//   - A file that is still open may have any first part of what is being added to it, and
//     any mode that it has had since it was opened or synced.
//   - A power cut may do anything to the bytes of a file with objects that is still open, or
//     that has the default durability and was not synced.
//   - If an eviction takes only the writes of an open file, or its name in a default folder, that
//     file's close must fail, and the next fsync of another need not.
//   - After an eviction, a client may refuse to rename any older file.
//   - A call that outlasts an eviction may act on what its path led to before that.
//   - The second does not run while a server or a link is down, or just after.
//   - A look is judged only if no call that overlaps it changes what it should see.
//
// # Purges
//
// In TestPurge, programs open, write and move old files while pfs find --delete runs and the
// metadata server restarts. No file may go that a program has rescued, and none may come back
// once its removal has been reported.
//
// # The trash
//
// In TestTrash, two programs make, replace and remove files and trees, and restore and empty
// the trash, while servers restart or lose power and connections break. The model has the
// versions of each name, and the lists and the restored trees must match it exactly. At the end
// no object may be left, nor any inode but the top folders. TestSimulation also removes and
// restores its files amid all its faults. A file that a fault keeps in the trash leaves its model.
//
// # Snapshots
//
// TestSnapshots has a model of its own, of trees, in the files snap*_test.go.
//
//	go test ./test/sim -run TestSnapshots -v -for 5m
//
// Two programs change a tree and restore from its trash, a third appends to a file that it keeps
// open, and a fourth reads old snapshots. Nested snapshots are taken, compared and deleted meanwhile.
// Servers restart, are drained or lost, files migrate, the metadata is restored, and power is cut
// in the middle of a copy-on-write. Each snapshot must stay equal to the model's tree of its time. At
// the end all is deleted, and no object or record may be left. The model is lenient in these ways:
//
//   - Where a power cut or a full disk may have taken writes, the content of their files is not checked.
//   - A diff is not checked in a seed with such faults, or after a restore.
//
// # Parity
//
// TestParityAmidFaults has a model of its own, of the files' bytes, in the files parity*_test.go.
//
//	go test ./test/sim -run TestParityAmidFaults -v -for 5m
//	go test ./test/sim -run TestParityOutlives -parity-files 3000
//
// Files go to parity and back while a program with the cluster key and one with a user key read and write them.
// Rounds of outages, power cuts and drains take turns with rounds in which as many disks are lost or garbled as
// the files stand to survive. After each, every file must read without any M servers. At the end no object may be
// left. The model is lenient in these ways:
//
//   - Amid outages any call may fail. A write is always repeated until it has been synced.
//   - An fsck may first delete the objects that a step has written after its conversion was given up.
//
// Fixed cases harm a conversion's objects (conversion_test.go), and restore backups from around one (parityrestore_test.go).
//
// TestTieringAmidFaults has the same model. There it is the changing rule of a folder that moves the files, between two pools.
package sim
