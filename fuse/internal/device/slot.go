package device

import (
	"os"
	"sync"
	"time"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/ledger/shm"
)

// MaxRequest is the most that the kernel may read or write in one request.
const MaxRequest = 1 << 20

// The layout of a slot is part of what [ledger.Version] covers.
const (
	// It begins with three words: its stage, whether it was interrupted, and how many daemons
	// have died while they served it. A staged reply follows.
	stageAt, interruptedAt, deathsAt, stagedAt = 0, 4, 8, 16
	maxStaged                                  = 512
	// The bytes of a write begin a page.
	requestAt = 4096 - int(unsafe.Sizeof(gofuse.WriteIn{}))
	slotSize  = MaxRequest + 64<<10
)

// residentBytes of each slot are always mapped, and hold any request that is not a write or the like. The kernel
// can't fault in a page for a daemon that is being killed, and would fail the request that it was copying there.
var residentBytes = max(2*4096, os.Getpagesize())

// A stage says how far a request has got. A slot whose request has the length 0 is empty at any stage.
type stage uint32

const (
	// At stageArriving the kernel may not have copied all of it, and may then have failed it.
	stageArriving stage = iota
	stageParked
	stageBegun
	// At stageAnswered its reply is in the slot, and may have been sent.
	stageAnswered
)

// A slot is the shared memory for one request at a time. The Conn's mutex guards its stage and interruption.
type slot struct {
	memory []byte
	kind   kind
	// signal is nil until somebody asks for it.
	signal chan struct{}
	// failed is set for a request that the last daemon died over, and that can't be made again.
	failed bool
	// touched is set if the slot has more than its first pages.
	touched bool

	in, out [1][]byte
	parts   [4][]byte
}

func (s *slot) header() *gofuse.InHeader { return as[gofuse.InHeader](s.space()) }
func (s *slot) space() []byte            { return s.memory[requestAt:] }
func (s *slot) request() []byte          { return s.space()[:s.header().Length] }
func (s *slot) staged() []byte           { return s.memory[stagedAt:][:maxStaged] }
func (s *slot) stage() stage             { return stage(shm.Uint32(s.memory[stageAt:]).Load()) }
func (s *slot) setStage(to stage)        { shm.Uint32(s.memory[stageAt:]).Store(uint32(to)) }
func (s *slot) interrupted() bool        { return shm.Uint32(s.memory[interruptedAt:]).Load() != 0 }

// output returns the pages after the request.
func (s *slot) output() []byte {
	s.touched = true
	return s.memory[(requestAt+len(s.request())+4095)&^4095:]
}

func (s *slot) interrupt() {
	if shm.Uint32(s.memory[interruptedAt:]).Swap(1) == 0 && s.signal != nil {
		close(s.signal)
	}
}

func (s *slot) interruption() <-chan struct{} {
	if s.signal == nil {
		if s.signal = make(chan struct{}); s.interrupted() {
			close(s.signal)
		}
	}
	return s.signal
}

func (s *slot) clear() {
	s.touched, s.failed, s.signal, s.parts = s.touched || s.header().Length > 4096, false, nil, [4][]byte{}
	shm.Uint32(s.space()).Store(0)
	clear(s.memory[:stagedAt])
}

// trimAfter is how long the slots that are not in use keep their pages.
const trimAfter = time.Second

// slots hands out the slot that was given back last. There are as many as have ever been in use at once.
type slots struct {
	spoil func()

	mu       sync.Mutex
	region   *shm.Region
	free     []*slot
	trimming bool
	// unused is how many of the first in free have stayed there since the timer was set.
	unused int
}

func newSlots(spoil func()) (*slots, error) {
	region, err := shm.New("pfs-requests")
	return &slots{spoil: spoil, region: region}, err
}

func (p *slots) take() *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		s := p.free[last]
		p.free, p.unused = p.free[:last], min(p.unused, last)
		return s
	}
	memory, shared := p.region.Grow(slotSize)
	if !shared {
		p.spoil()
	}
	clear(memory[:residentBytes])
	return &slot{memory: memory}
}

func (p *slots) give(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.free = append(p.free, s); s.touched && !p.trimming {
		p.trimming, p.unused = true, len(p.free)
		time.AfterFunc(trimAfter, p.trim)
	}
}

func (p *slots) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trimming = false
	for i, s := range p.free {
		if s.touched && i < p.unused {
			s.touched = false
			_ = unix.Madvise(s.memory[residentBytes:], unix.MADV_REMOVE) // it only saves memory
		}
		p.trimming = p.trimming || s.touched
	}
	if p.unused = len(p.free); p.trimming {
		time.AfterFunc(trimAfter, p.trim)
	}
}
