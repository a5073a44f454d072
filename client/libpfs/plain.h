/* The plain way to move segments works on any file. */
#ifndef PFS_PLAIN_H
#define PFS_PLAIN_H

#include "pattern.h"

/* pfs_plain_move makes a preadv or pwritev of each stretch of segments that touch in the file. */
ssize_t pfs_plain_move(int fd, enum pfs_direction direction, struct pfs_slice slice);

#endif
