package buffer

import (
	"sync"
	"weak"
)

// A stack has the free buffers of one large size class. A [sync.Pool] keeps one buffer aside for each
// processor, so a stream would touch several times the memory that it needs, and take a fault on each
// page. The garbage collector frees the buffers that stay here.
type stack struct {
	mu   sync.Mutex
	free []weak.Pointer[Buffer]
}

// get returns the buffer that was put last, which is the likeliest to be in a processor's cache, or nil.
func (s *stack) get() (b *Buffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b == nil && len(s.free) > 0 {
		last := len(s.free) - 1
		b, s.free = s.free[last].Value(), s.free[:last]
	}
	return b
}

func (s *stack) put(b *Buffer) {
	free := weak.Make(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, free)
}
