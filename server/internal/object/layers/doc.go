// Package layers saves the blocks that snapshots hold before they are changed, and reads an
// object as a snapshot holds it. It runs on a group's primary.
//
// A layer is an ordinary object in the group of the live one, so it is copied, checksummed,
// healed and scrubbed like any other. It has those blocks that were changed after its snapshot
// and before the next layer's. A snapshot's block is in the first layer, from its own on, that has
// it, or else it is still in the live object.
//
// These rules keep a snapshot whole:
//
//   - A block is durable in the layer on every copy before any copy of the live object changes.
//   - A layer is durable on every copy, and the metadata server has stored that it exists, before
//     it takes a block. So a missing layer gives an error, and never the live object's newer bytes.
//   - A cut is committed only after its blocks are saved. It can then be applied by any request.
//   - A block that can't be read when it has to be saved is recorded as lost.
//
// Clients take no part. The primary asks the metadata server what an object's snapshots need
// when it first overwrites the object after any snapshot has been taken or deleted.
//
// Callers hold the range lock of the live object. That of a layer is taken after it.
package layers
