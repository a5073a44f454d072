// This program uses the API from a module of its own.
package main

import (
	"context"
	"log"
	"os"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/layout/datatype"
)

func main() {
	ctx := context.Background()
	c, err := client.Dial(ctx, os.Args[1], client.WithKeyFile(os.Args[2]))
	check(err)
	f, err := c.OpenFile(ctx, "/outside", os.O_RDWR|os.O_CREATE, 0o644, client.WithLayout(layout.Layout{StripeCount: 2}))
	check(err)
	everyOther, err := datatype.Vector(3, 1, 2, datatype.Byte)
	check(err)
	_, err = f.WriteRequest(ctx, client.Request{File: everyOther, Buf: []byte("abc")})
	check(err)
	check(c.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
