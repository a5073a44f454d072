package device

import (
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// These are from the kernel's fuse.h. go-fuse keeps its own to itself.
const (
	opLookup      = 1
	opForget      = 2
	opGetattr     = 3
	opReadlink    = 5
	opOpen        = 14
	opRead        = 15
	opWrite       = 16
	opStatfs      = 17
	opRelease     = 18
	opGetxattr    = 22
	opListxattr   = 23
	opFlush       = 25
	opOpendir     = 27
	opReaddir     = 28
	opReleasedir  = 29
	opGetlk       = 31
	opSetlk       = 32
	opSetlkw      = 33
	opAccess      = 34
	opInterrupt   = 36
	opIoctl       = 39
	opPoll        = 40
	opBatchForget = 42
	opReaddirplus = 44
	opLseek       = 46
	opStatx       = 52
)

// A kind says what becomes of a request when its daemon makes way for another, or dies.
type kind uint8

const (
	// A change must not happen twice. It is finished before a hand-over, and fails after a crash. A
	// sync is one too, since it uses up the failure that it reports.
	change kind = iota
	// A repeatable request is finished before a hand-over, and made again after a crash.
	repeatable
	// A writeback is repeatable, and is not held back for a hand-over, since a recall may wait for it.
	writeback
	// A forget is not held back either. It has no reply, and is dropped after a crash.
	forget
	// A look is left to the next daemon at any point. So is a wait for a lock.
	look
)

func kindOf(request []byte) kind {
	switch as[gofuse.InHeader](request).Opcode {
	case opLookup, opGetattr, opStatx, opReadlink, opRead, opReaddir, opReaddirplus, opStatfs,
		opGetxattr, opListxattr, opLseek, opAccess, opPoll, opGetlk, opSetlkw:
		return look
	case opForget, opBatchForget:
		return forget
	case opOpendir, opFlush, opRelease, opReleasedir, opSetlk:
		return repeatable
	case opOpen:
		if as[gofuse.OpenIn](request).Flags&syscall.O_TRUNC == 0 {
			return repeatable
		}
	case opWrite:
		if as[gofuse.WriteIn](request).WriteFlags&gofuse.WRITE_CACHE != 0 {
			return writeback
		}
	}
	return change
}

// hasLongReply reports whether the reply may not fit in the place for a staged one.
func hasLongReply(opcode uint32) bool {
	switch opcode {
	case opReadlink, opReaddir, opReaddirplus, opGetxattr, opListxattr, opIoctl:
		return true
	}
	return false
}
