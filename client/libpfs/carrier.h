/*
 * A carrier takes packed bytes to and from the mount. The fast way is the mount's hidden node,
 * which it finds beside the file. Where that is out of reach, an extended attribute serves.
 */
#ifndef PFS_CARRIER_H
#define PFS_CARRIER_H

#include <stdbool.h>

#include "pattern.h"

/* A carrier serves one call, in one direction. */
struct pfs_carrier {
	int file;
	enum pfs_direction direction;
	/* node is -1 unless the node is open. It is looked for only once. */
	int node;
	bool sought;
};

struct pfs_carrier pfs_carrier_of(int file, enum pfs_direction direction);

/* pfs_carrier_seek_node tries to open the node, by the name that the mount has given. */
void pfs_carrier_seek_node(struct pfs_carrier *carrier, const char *name);

/* pfs_carry sends or fetches the next bytes of a transfer, and reports whether it could. */
bool pfs_carry(const struct pfs_carrier *carrier, uint64_t token, void *bytes, size_t len);

void pfs_carrier_close(const struct pfs_carrier *carrier);

#endif
