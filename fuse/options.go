package fuse

import (
	"os"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/settings/mountopt"
)

// options are go-fuse's, and those that the filesystem itself acts on.
type options struct {
	gofuse.MountOptions
	sharedMmap mountopt.SharedMmap
}

func mountOptions(typed []string) (*options, error) {
	standard, err := mountopt.Parse(typed)
	if err != nil {
		return nil, err
	}
	root := os.Geteuid() == 0
	o := gofuse.MountOptions{
		Name:              "pfs",
		Options:           []string{"default_permissions"},
		AllowOther:        root,
		DirectMountStrict: root,
		DirectMountFlags:  standard.Flags,

		MaxWrite:             requestSize,
		MaxBackground:        128,
		DisableSplice:        true,
		EnableLocks:          true,
		EnableAcl:            true,
		EnableSymlinkCaching: true,
		ExtraCapabilities: gofuse.CAP_ATOMIC_O_TRUNC | gofuse.CAP_DONT_MASK | gofuse.CAP_HANDLE_KILLPRIV_V2 |
			gofuse.CAP_DIRECT_IO_ALLOW_MMAP | gofuse.CAP_READDIRPLUS_AUTO | gofuse.CAP_ASYNC_DIO | gofuse.CAP_EXPORT_SUPPORT,
		DisabledCapabilities: gofuse.CAP_PASSTHROUGH,
	}
	if standard.SharedMmap != mountopt.MmapAuto {
		o.DisabledCapabilities |= gofuse.CAP_DIRECT_IO_ALLOW_MMAP
	}
	if !root { // root calls mount(2) itself, which takes these as flags
		o.Options = append(o.Options, standard.Words...)
	}
	if err := addProtections(&o, standard); err != nil {
		return nil, err
	}
	if standard.AllowOther != nil {
		o.AllowOther = *standard.AllowOther
	}
	return &options{o, standard.SharedMmap}, nil
}
