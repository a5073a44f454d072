package thread

import "golang.org/x/sys/unix"

var olderPathCalls = []int{unix.SYS_OPEN, unix.SYS_MKDIR, unix.SYS_UNLINK, unix.SYS_RENAME, unix.SYS_RENAMEAT}
