// Package formats holds every later version to what earlier ones have stored.
// Each fixture in testdata is a stopped cluster, with keys that are its alone. To
// add the fixtures of a release, and never to replace any:
//
//	go test ./test/formats -run WriteFixtures -write NAME
//	go test ./test/formats -run WritePooledFixture -write NAME
//
// The second writes the kind "pooled", which has pools, parity, tiering, snapshots and a trash.
package formats
