package output

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// Size returns "1.5MiB" and the like.
func Size[N int64 | uint64](n N) string { return units.BytesSize(float64(n)) }

// Count returns "1 group", "2 groups" and the like.
func Count[N int | int64 | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// IDs returns "1, 3, 4" and the like.
func IDs[ID ~uint32](ids []ID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}

// Plain escapes, as Go does, what a terminal would act on and what is not UTF-8.
func Plain(s string) string {
	quoted := strconv.QuoteToGraphic(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
