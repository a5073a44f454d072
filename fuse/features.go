package fuse

import (
	"fmt"
	"sync"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/settings/mountopt"
)

// features are what a kernel's FUSE can do. Distributions backport much, so they come from
// the capabilities that the kernel offers, or else from its version of the protocol, and
// not from its release. docs/kernels.md has the table.
type features struct {
	// mapsDirect allows a shared mapping of a file that bypasses the page cache.
	mapsDirect bool
	// parallelWrites lets direct writes within a file's size run side by side, and
	// parallelWithMaps lets them do so on a mount that has asked for mapsDirect.
	parallelWrites, parallelWithMaps bool
	// largeRequests allows more than 128 KiB in a request.
	largeRequests bool
	// marksPrivileges says of each write and truncating open whether it must clear set-ID bits.
	marksPrivileges bool
	// stripsSetgid takes set-group-ID from a new file whose group its maker is not in.
	stripsSetgid bool
	// prunes lets a mount ask the kernel to forget any inode that is not in use.
	prunes bool
}

func featuresOf(offer *gofuse.InitIn) features {
	return features{
		mapsDirect:       offer.Flags64()&gofuse.CAP_DIRECT_IO_ALLOW_MMAP != 0,
		parallelWrites:   offer.SupportsVersion(7, 38),
		parallelWithMaps: offer.SupportsVersion(7, 40),
		largeRequests:    offer.Flags64()&gofuse.CAP_MAX_PAGES != 0,
		marksPrivileges:  offer.Flags64()&gofuse.CAP_HANDLE_KILLPRIV_V2 != 0,
		stripsSetgid:     offer.SupportsVersion(7, 37),
		prunes:           offer.SupportsNotify(gofuse.NOTIFY_PRUNE),
	}
}

// cachesForMappings reports whether every descriptor that could be mapped gets the page cache.
func (f features) cachesForMappings(choice mountopt.SharedMmap) bool {
	return choice == mountopt.MmapCached || choice == mountopt.MmapAuto && !f.mapsDirect
}

// dropsPrivileges reports whether a change clears a file's set-ID bits, given the request's mark.
func (f features) dropsPrivileges(marked bool, caller gofuse.Caller) bool {
	return marked || !f.marksPrivileges && caller.Uid != 0
}

// lacks returns a warning for each thing that works less well than on a new kernel. It leaves
// out what the mount's options have decided.
func (f features) lacks(choice mountopt.SharedMmap, release string) (warnings []string) {
	warn := func(lacking bool, text string) {
		if lacking {
			warnings = append(warnings, text)
		}
	}
	auto := choice == mountopt.MmapAuto
	warn(auto && !f.mapsDirect, "shared mappings need the page cache on this kernel (before Linux 6.6), so clients that share "+
		"a file with O_RDWR take turns at it; for MPI-IO, mount with -o shared_mmap=off")
	warn(!f.parallelWrites, "this kernel (before Linux 6.2) sends only one write to a file at a time")
	warn(auto && f.mapsDirect && f.parallelWrites && !f.parallelWithMaps,
		"this kernel (Linux 6.6 to 6.8) sends only one write to a file at a time, unless you mount with -o shared_mmap=off")
	warn(!f.largeRequests, "this kernel (before Linux 4.20) splits reads and writes at 128 KiB, so larger ones are slower and not atomic")
	warn(!f.prunes, "--memory does not bound the folders that this kernel (before Linux 6.18) keeps cached")
	// This is no part of FUSE, so only the release can tell.
	warn(releasedBefore(release, 5, 8), "syncfs may report no errors on this kernel (before Linux 5.8); use fsync or msync")
	return warnings
}

func releasedBefore(release string, major, minor int) bool {
	var x, y int
	_, err := fmt.Sscanf(release, "%d.%d", &x, &y)
	return err == nil && (x < major || x == major && y < minor)
}

// showsSystemCalls reports whether it is safe to ask /proc which call a thread is in. Before Linux 5.7
// that waits for an execve, which may itself be waiting for the mount.
var showsSystemCalls = sync.OnceValue(func() bool { return !releasedBefore(kernelRelease(), 5, 7) })

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only on a bad address
	return unix.ByteSliceToString(name.Release[:])
}
