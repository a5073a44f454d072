package layout_test

import (
	"fmt"
	"log"

	"github.com/pfs/pfs/layout"
)

// A new file takes what it was given, then what its folder has, then defaults.
func Example() {
	folder := layout.Layout{StripeCount: 8, Copies: 2}

	var file layout.Layout
	if err := file.Set("stripe_size", "4M"); err != nil {
		log.Fatal(err)
	}

	fmt.Println(file.Over(folder).Resolve(12))
	_, err := file.Over(folder).Resolve(4)
	fmt.Println(err)
	// Output:
	// distribution=simple stripe_size=4MiB stripe_count=8 copies=2 inline_size=16KiB <nil>
	// stripe count 8 needs as many I/O servers, but the cluster has 4: lower it or add servers
}
