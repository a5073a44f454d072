package cli

import (
	"errors"
	"math"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

// ErrTime says how to write a time.
var ErrTime = errors.New(`write an age with its unit, such as 30d, 2w or 12h, or a date such as 2026-01-31 or "2026-01-31 18:00"`)

// ParseTime reads an age or a date, and returns nanoseconds since 1970. A date with no zone is local.
func ParseTime(typed string, now time.Time) (int64, error) {
	// Capitals stay an error, since 6M would be taken for minutes where months are meant.
	if age, err := str2duration.ParseDuration(typed); err == nil && age >= 0 {
		return now.Add(-age).UnixNano(), nil
	}
	for _, form := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, "2006-01-02T15:04:05", time.RFC3339Nano} {
		if t, err := time.ParseInLocation(form, typed, time.Local); err == nil && t.After(time.Unix(0, math.MinInt64)) && t.Before(time.Unix(0, math.MaxInt64)) {
			return t.UnixNano(), nil
		}
	}
	return 0, ErrTime
}
