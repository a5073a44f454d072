/* What the components for Open MPI use beyond pfs.h. The shared library does not export it. */
#ifndef PFS_TRANSFER_H
#define PFS_TRANSFER_H

#include "pattern.h"

/*
 * pfs_move_direct is pfs_read_list or pfs_write_list for a caller that has no use for the mount's
 * caches. It sends lists even if the pieces are large, but for segments of over PFS_MAX_BYTES.
 */
ssize_t pfs_move_direct(int fd, enum pfs_direction direction, const struct pfs_segment *segments,
			size_t count);

#endif
