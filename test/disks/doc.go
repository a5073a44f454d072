// Package disks tests real servers and mounts on the filesystems that sites give them: disks that
// are small, have few inodes, speculate, copy on write, or limit the size of a file.
package disks
