package fuse

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// A request that the subfolder misses would act on the cluster's root.
func TestSubfolderTurnsEveryRequestAboutAFolder(t *testing.T) {
	// These are never about the top, or don't look at the id.
	exempt := strings.Fields(`String SetDebug Init OnUnmount Forget Access ReleaseDir Readlink
		Open Read Write Writev Lseek Flush Fsync Fallocate Release CopyFileRange GetLk SetLk SetLkw`)
	fs := reflect.ValueOf(subfolder{&filesystem{top: 77}})
	for method := range reflect.TypeFor[gofuse.RawFileSystem]().Methods() {
		if slices.Contains(exempt, method.Name) {
			continue
		}
		var args []reflect.Value
		for arg := range method.Type.Ins() {
			args = append(args, reflect.Zero(arg))
		}
		args[1] = reflect.New(args[1].Type().Elem())
		id := args[1].Elem().FieldByName("NodeId")
		id.SetUint(gofuse.FUSE_ROOT_ID)
		func() {
			defer func() { _ = recover() }() // there is no engine behind it
			fs.MethodByName(method.Name).Call(args)
		}()
		if id.Uint() != 77 {
			t.Errorf("%s keeps the id %d", method.Name, id.Uint())
		}
	}
}
