// Package compat holds every later version to the exported names, flags and messages
// of earlier ones, which testdata lists. After adding any, list them with:
//
//	go test ./test/compat -add
package compat
