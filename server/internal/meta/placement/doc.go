// Package placement decides where objects are kept: which servers hold each group,
// whose copies are current, who leads, and who may give a copy up.
//
// It does no I/O, reads no clock and takes no lock. The caller serializes the calls,
// passes the time in, and stores what [Cluster.Commit] returns before it tells anyone
// of the result. So a test can go through every order of events, as model_test.go does.
//
// A [Cluster] has the servers and groups. Its [Network] knows who can reach whom, and its
// [Folders] know how far each server's data folder has got.
//
// Copies are kept on different hosts, and in different failure domains as far as the sizes of
// those allow, by the measures in domains.go. A new rule of that kind belongs in picker.go, which
// chooses the servers of new groups and new copies. steer.go moves the copies that break a rule,
// and balance.go must keep to it too. All of that happens within one pool, as pools.go explains.
// The groups of files with parity keep apart in sets, by the rules in sets.go and setsteer.go.
//
// # What must hold
//
//   - Every member of a group has every acknowledged write, or if it is unclean, every
//     synced one. So a server becomes a member only on its primary's word.
//   - A member that was the primary may serve reads until it hears otherwise or its
//     lease ends. Until then no write may go past it.
//   - A server that stops being a member keeps a [wire.Former] for as long as it keeps
//     its copy, which says of each file whether that copy missed a write to it.
//   - The last member is never dropped. If it is lost or has gone back in time, nobody
//     serves the group until the best old copy has been salvaged. Only a group of a set goes on
//     without one that stays away, and gets that one's copy back if it returns.
//   - Only I/O servers move a group by what they say of the network. A client's word never does.
//   - A copy is told to leave only while the group has all the members that it can have.
//   - While a group's pool has an active server, the group is given no server of another.
//   - Whenever acknowledged bytes may be gone, the group's losses rise and it awaits an audit.
//
// docs/replication.md has the whole protocol.
package placement
