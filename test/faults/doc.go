// Package faults tests that a cluster of real processes loses nothing when its
// parts fail. TestRandomFaults takes flags:
//
//	go test ./test/faults -run RandomFaults -v -timeout 1h -faults 1000 -clusters 4 -seed 7
//
// The seed fixes the faults and each writer's work, but not how they interleave.
// Each cluster takes the next seed. One with an odd seed has no file with one copy, so
// it can also have a server's folder put back from an older copy.
//
// Some files are in folders with --durable fsync. A step there counts once an fsync of its folder,
// and not of the file, has succeeded. Reads before that must show the step, or else that fsync must fail.
package faults
