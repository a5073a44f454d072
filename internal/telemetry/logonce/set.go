package logonce

import (
	"maps"
	"regexp"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	// quiet is longer than the pause between any two attempts at the same thing.
	quiet = 15 * time.Minute
	// maxKeys bounds the log too, which strangers can cause lines in.
	maxKeys = 256
)

// A Set is the failures of many things, or of things whose recovery nobody sees.
// One that has not come again for a while is over. The zero value is empty.
type Set[K comparable] struct {
	mu   sync.Mutex
	seen map[K]time.Time
}

// Begin notes a failure, and reports whether it is news. None is while the set is full.
func (s *Set[K]) Begin(key K) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	last, known := s.seen[key]
	if !known {
		maps.DeleteFunc(s.seen, func(_ K, last time.Time) bool { return now.Sub(last) > quiet })
		if len(s.seen) == maxKeys {
			return false
		}
	}
	if s.seen == nil {
		s.seen = map[K]time.Time{}
	}
	s.seen[key] = now
	return now.Sub(last) > quiet
}

// End notes a success, and reports whether that is a recovery.
func (s *Set[K]) End(key K) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, news = s.seen[key]
	delete(s.seen, key)
	return news
}

var numbers = regexp.MustCompile(`\d+`)

// Kind is a key for a message: it leaves out the ports, inodes and offsets that
// differ between one failure's many effects.
func Kind(message string) string { return numbers.ReplaceAllString(message, "") }

// Filter returns a logger for a library, which may repeat itself. It drops the
// lines of a kind that it has lately passed on.
func Filter(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return filter{core, &Set[string]{}} }))
}

type filter struct {
	zapcore.Core
	kinds *Set[string]
}

func (f filter) With(fields []zap.Field) zapcore.Core { return filter{f.Core.With(fields), f.kinds} }

func (f filter) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !f.Enabled(e.Level) || e.Level <= zap.ErrorLevel && !f.kinds.Begin(Kind(e.Message)) {
		return checked
	}
	return f.Core.Check(e, checked)
}
