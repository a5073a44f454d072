/* A long pattern goes to the mount one window at a time. */
#ifndef PFS_WINDOW_H
#define PFS_WINDOW_H

#include <stdbool.h>

#include "pattern.h"
#include "protocol.h"

/* A window is as many segments as one transfer can take, or else a single one that is too long. */
struct pfs_window {
	struct pfs_slice slice;
	size_t bytes;
	int64_t file_end;
	/* packed is NULL, unless the segments follow each other in memory from there on. */
	char *packed;
	/* Segments that touch in the file are one piece, and evenly spaced pieces are one run. */
	size_t piece_count, run_count;
	struct pfs_run *runs;
	/* token is not 0 if the mount has begun to read the window. */
	uint64_t token;
};

/*
 * pfs_window_cut returns the window that begins at a segment. runs must have room for
 * PFS_MAX_RUNS, or for one for each segment of the pattern.
 */
struct pfs_window pfs_window_cut(const struct pfs_pattern *pattern, size_t first,
				 struct pfs_run *runs);

/* pfs_window_is_scattered reports whether a list would be faster than plain calls. */
bool pfs_window_is_scattered(const struct pfs_window *window);

#endif
