// Package handover tests that programs carry on when the daemon of their mount is replaced or dies.
package handover
