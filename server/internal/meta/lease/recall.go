//go:build !pfs_norecall

package lease

const recalling = true
