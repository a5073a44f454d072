package logonce

import (
	"errors"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/wire"
)

func TestSpell(t *testing.T) {
	var s Spell
	got := []bool{s.End(), s.Begin(syscall.EIO), s.Begin(syscall.EPIPE), s.Begin(wire.Failf(wire.CodeRefused, "no")), s.Begin(syscall.EIO)}
	if !errors.Is(s.Err(), syscall.EIO) {
		t.Errorf("during a spell: %v", s.Err())
	}
	if got = append(got, s.End(), s.End()); s.Err() != nil {
		t.Errorf("after a spell: %v", s.Err())
	}
	if got, want := append(got, s.Begin(syscall.EIO)), []bool{false, true, false, true, false, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Set[int]
		news := func(keys int) (n int) {
			for key := range keys {
				if s.Begin(key) {
					n++
				}
			}
			return n
		}
		got := []int{news(3)}
		for range 3 {
			time.Sleep(quiet / 2)
			got = append(got, news(3))
		}
		if !s.End(1) || s.End(1) {
			t.Error("a recovery is not news once")
		}
		got = append(got, news(3), news(10*maxKeys))
		time.Sleep(quiet + 1)
		if !s.Begin(-1) {
			t.Error("old failures keep out a new one")
		}
		if got, want := append(got, news(3)), []int{3, 0, 0, 0, 1, maxKeys - 3, 3}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestFilter(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	log := Filter(zap.New(core))
	log.Error("flush 1 failed")
	log.With(zap.Int("n", 1)).Error("flush 22 failed")
	log.Error("a read failed")
	if all := logs.All(); len(all) != 2 || all[1].Message != "a read failed" {
		t.Errorf("logged %v", all)
	}
}
