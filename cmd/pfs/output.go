package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

func humanSize[N int64 | uint64](n N) string { return units.BytesSize(float64(n)) }

// count returns "1 group", "2 groups" and the like.
func count[N int | int64 | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listIDs returns "1, 3, 4" and the like.
func listIDs[ID ~uint32](ids []ID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}

// plain escapes, as Go does, what a terminal would act on and what is not UTF-8.
func plain(s string) string {
	quoted := strconv.QuoteToGraphic(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
