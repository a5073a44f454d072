#define _GNU_SOURCE
#include "pattern.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>

static bool in_range(int64_t offset, size_t len)
{
	return offset >= 0 && len <= (uint64_t)(INT64_MAX - offset);
}

int pfs_pattern_of_list(struct pfs_pattern *pattern, const struct pfs_segment *list, size_t count)
{
	if (count > 0 && !list)
		return EFAULT;
	ssize_t total = 0;
	for (size_t i = 0; i < count; i++) {
		if (!in_range(list[i].offset, list[i].len) ||
		    __builtin_add_overflow(total, list[i].len, &total))
			return EINVAL;
		if (list[i].len > 0 && !list[i].buf)
			return EFAULT;
	}
	*pattern = (struct pfs_pattern){.list = list, .count = count};
	return 0;
}

/* fits reports whether the last segment lies in range, in the file and in memory. */
static bool fits(const struct pfs_strided *s)
{
	int64_t offset = 0;
	ptrdiff_t distance = 0;
	uintptr_t address = 0;
	return !__builtin_mul_overflow(s->count - 1, s->file_stride, &offset) &&
	       !__builtin_add_overflow(offset, s->offset, &offset) && in_range(offset, s->len) &&
	       !__builtin_mul_overflow(s->count - 1, s->buf_stride, &distance) &&
	       !__builtin_add_overflow((uintptr_t)s->buf, distance, &address);
}

int pfs_pattern_of_strided(struct pfs_pattern *pattern, const struct pfs_strided *strided)
{
	if (!strided)
		return EFAULT;
	struct pfs_strided s = *strided;
	ssize_t total = 0;
	if (!in_range(s.offset, s.len) || __builtin_mul_overflow(s.count, s.len, &total))
		return EINVAL;
	if (total == 0)
		s.count = 0;
	else if (!s.buf)
		return EFAULT;
	else if (!fits(&s))
		return EINVAL;
	else if (s.file_stride == (int64_t)s.len && s.buf_stride == (ptrdiff_t)s.len)
		s = (struct pfs_strided){
			.offset = s.offset, .buf = s.buf, .len = total, .count = 1};
	*pattern = (struct pfs_pattern){.strided = s, .count = s.count};
	return 0;
}
