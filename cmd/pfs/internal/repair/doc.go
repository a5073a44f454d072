// Package repair has the commands that find and repair damage: pfs damaged, fsck,
// scrub, recover and quarantine.
package repair
