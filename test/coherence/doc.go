// Package coherence tests that the clients of one cluster see one filesystem:
// caches, sizes, locks and names across real mounts, through races and failures,
// and under real MPI jobs.
//
// Flags make the same tests longer:
//
//	go test ./test/coherence -v -run Crossfire -crossfire 1m
//	go test ./test/coherence -v -run NamesGoBy -names 10000000 -timeout 0
//	go test ./test/coherence -v -run IsLinearizable -ops 20000 -seed 7
package coherence
