// Package repair tests that no repair destroys data and that status hides no loss,
// when two faults come together or an admin makes a mistake. It knows only what a
// user and an admin do: commands, mounts, and the files in a server's folder. Disks
// that drop, freeze, fill or lose power are ext4 and XFS on loop devices.
//
// The tests can run other programs than those of this tree, such as an older release's:
//
//	go test ./test/repair -programs /path/to/bin
package repair
