/* A pattern is a list or a strided form, once it has been checked. */
#ifndef PFS_PATTERN_H
#define PFS_PATTERN_H

#include "pfs.h"

enum pfs_direction { PFS_READ, PFS_WRITE };

/* Every segment lies within the range of offsets, and the lengths add up to at most SSIZE_MAX. */
struct pfs_pattern {
	const struct pfs_segment *list; /* NULL for a strided form */
	struct pfs_strided strided;
	size_t count;
};

/* These return 0, or the errno that refuses their arguments. */
int pfs_pattern_of_list(struct pfs_pattern *pattern, const struct pfs_segment *list, size_t count);
int pfs_pattern_of_strided(struct pfs_pattern *pattern, const struct pfs_strided *strided);

static inline struct pfs_segment pfs_pattern_at(const struct pfs_pattern *pattern, size_t i)
{
	if (pattern->list)
		return pattern->list[i];
	const struct pfs_strided *s = &pattern->strided;
	return (struct pfs_segment){
		.offset = s->offset + (int64_t)i * s->file_stride,
		.buf = (char *)s->buf + (ptrdiff_t)i * s->buf_stride,
		.len = s->len,
	};
}

/* A slice is the segments of a pattern from first up to end. */
struct pfs_slice {
	const struct pfs_pattern *pattern;
	size_t first, end;
};

#endif
