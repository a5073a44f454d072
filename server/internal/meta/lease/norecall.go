//go:build pfs_norecall

package lease

// recalling is off only in a broken server that test/coherence builds, to show
// that its checks would notice.
const recalling = false
