/*
 * In a collective call of small pieces, a few ranks called aggregators move the data of all. The
 * part of the file that the call covers is dealt out to them, one domain each in every round.
 */
#ifndef PFS_OMPI_EXCHANGE_H
#define PFS_OMPI_EXCHANGE_H

#include "fbtl.h"

/* MPI counts the bytes of a rank's segments in an int. */
enum { MAX_PIECES = INT_MAX / sizeof(struct pfs_segment) };

/* This is the size of a file's image. */
enum { MAX_DOMAIN = 8 << 20 };

/* A side is the pieces that a rank shares with each rank. The other arrays are indexed by rank. */
struct side {
	struct pfs_segment *pieces;
	/* These tell a rank's part of the array of pieces, in bytes. */
	int *starts, *sizes;
	/* These tell the memory that those pieces have on this rank, as MPI_Alltoallw takes it. */
	int *counts, *zeros;
	MPI_Datatype *types;
};

/* A round is what one rank knows of it. */
struct round {
	struct file *file;
	bool writes;
	/* own has this rank's pieces in each domain, and all has each rank's in this one's. */
	struct side own, all;
	int64_t domain_start;
};

/* round_init returns false if memory is short. round_destroy must follow either way. */
bool round_init(struct round *round, const struct list *list);
void round_destroy(struct round *round);

/*
 * run_round moves the pieces that own.starts and own.sizes name. It returns false on all ranks if
 * one is short of memory, or has not read all of its domain. Errors go to the call. Collective.
 */
bool run_round(struct round *round);

#endif
