/* A channel carries the windows of one call to the mount, over the caller's descriptor. */
#ifndef PFS_CHANNEL_H
#define PFS_CHANNEL_H

#include "carrier.h"
#include "window.h"

/* Scattered memory is packed this much at a time. Less is not worth a search for the node. */
enum { PFS_CHUNK = 256 << 10 };

/* A channel holds only buffers. What the mount keeps for a transfer is known by a token. */
struct pfs_channel {
	struct pfs_carrier carrier;
	/* absent is set once the descriptor has proved to take no lists. */
	bool absent;
	struct pfs_frame frame;
	char chunk[PFS_CHUNK];
};

/* This count means that the window has to be moved in the plain way, which is safe to do. */
enum { PFS_DECLINED = -2 };

/* pfs_channel_move returns the bytes that it has moved, or -1 with errno, or PFS_DECLINED. */
ssize_t pfs_channel_move(struct pfs_channel *channel, const struct pfs_window *window);

/* pfs_channel_read_ahead has the mount begin to read a window, if it has room for that now. */
void pfs_channel_read_ahead(struct pfs_channel *channel, struct pfs_window *window);

/* pfs_is_regular is a check to make first, since a device could give our ioctl any meaning. */
bool pfs_is_regular(int fd);

#endif
