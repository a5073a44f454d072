// Package compat holds every later version to the exported names, flags, mount options,
// JSON fields, metrics and messages of earlier ones, and to the functions and
// structures of their libpfs, all of which testdata lists. After
// adding any, list them with:
//
//	go test ./test/compat -add
//
// A new list must begin with what was released. With a checkout of the release in DIR:
//
//	go test ./test/compat -run 'JSON|Metrics|Programs' -from DIR -add
package compat
