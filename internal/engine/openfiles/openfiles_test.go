package openfiles

import (
	"errors"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func openBoth() (s *Set, reader, writer *Handle) {
	s, reader, writer = new(Set), new(Handle), new(Handle)
	s.Open(reader, wire.RightRead)
	s.Open(writer, wire.RightWrite)
	return s, reader, writer
}

func want(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s gave %v, want %v", what, got, want)
	}
}

func TestFailureIsReportedByAWriteAndByASync(t *testing.T) {
	s, reader, writer := openBoth()
	s.Fail(syscall.ENOSPC)
	s.Fail(syscall.EIO)
	want(t, "the reader", reader.Report(), nil)
	want(t, "a flush", writer.Peek(), syscall.ENOSPC)
	want(t, "a write", writer.Report(), syscall.ENOSPC)
	want(t, "the next write", writer.Report(), nil)
	want(t, "a sync that times out", s.EndSync(writer, s.BeginSync(writer), syscall.ETIMEDOUT), syscall.ETIMEDOUT)
	want(t, "a sync", s.EndSync(writer, s.BeginSync(writer), nil), syscall.ENOSPC)
	want(t, "the next sync", s.EndSync(writer, s.BeginSync(writer), nil), nil)
}

func TestEverySyncUnderWayHearsOfALoss(t *testing.T) {
	s, reader, writer := openBoth()
	before := s.BeginSync(reader)
	s.Fail(syscall.EIO)
	first, second := s.BeginSync(writer), s.BeginSync(writer)
	want(t, "the first", s.EndSync(writer, first, nil), syscall.EIO)
	want(t, "the second", s.EndSync(writer, second, nil), syscall.EIO)
	want(t, "the reader's", s.EndSync(reader, before, nil), syscall.EIO)
}

func TestBrokenFilesStayBroken(t *testing.T) {
	s, reader, writer := openBoth()
	s.BreakWriters(syscall.EIO)
	want(t, "the reader", reader.Usable(), nil)
	for range 2 {
		want(t, "the writer", writer.Report(), syscall.EIO)
	}
	s.Break(syscall.ESTALE)
	want(t, "the broken reader", reader.Usable(), syscall.ESTALE)
	s.Close(writer)
	want(t, "a closed file", writer.Usable(), syscall.EBADF)
	if s.Len() != 1 || s.Writers() != 0 || s.Unreported() != nil {
		t.Errorf("%d files, %d writers and %v are left", s.Len(), s.Writers(), s.Unreported())
	}
}
