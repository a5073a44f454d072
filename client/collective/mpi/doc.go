// Package mpi makes the processes of an MPI job the ranks of a collective file.
//
// It needs cgo and an MPI library, and is empty without the build tag mpi:
//
//	CGO_ENABLED=1 go build -tags mpi
//
// That finds the library through pkg-config, under the name mpi. To use the one
// that mpicc belongs to, also set CC=mpicc and PKG_CONFIG=true.
//
// A program hands its work to Run, and is started by mpirun:
//
//	err := mpi.Run(func(comm collective.Comm) error {
//		f, err := collective.Open(ctx, comm, c, "/run/out", os.O_RDWR|os.O_CREATE, 0o644)
//		...
//	})
//
// A program that calls MPI itself can pass any of its communicators to RunOn.
//
// # Threads
//
// Goroutines move between threads, so MPI must run at MPI_THREAD_SERIALIZED or
// above. This package makes one call to MPI at a time, and only during Run's start
// and end and during an exchange. A program whose own calls to MPI may overlap those
// must initialize it with MPI_THREAD_MULTIPLE.
//
// # Cancellation
//
// MPI can't take a message back. So when a context ends an exchange, the
// communicator is spent: that exchange and every later one fail, on every rank. To go
// on, call Run again from within the outer Run. A context no longer ends an exchange
// once its rank has all the messages: the rank then waits for the others to confirm
// that they have theirs.
package mpi
