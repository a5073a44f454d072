/* The calls that move data. Each chooses, window by window, between a list and plain calls. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "channel.h"
#include "plain.h"

/* A call has all the memory that one call of the library needs, however long its pattern is. */
struct call {
	struct pfs_channel channel;
	bool direct;
	/* Two windows take turns at the runs, and each may have max_runs. */
	size_t max_runs;
	struct pfs_run runs[];
};

/* check_access returns 0, or the errno that refuses the descriptor. */
static int check_access(int fd, enum pfs_direction direction)
{
	int flags = fcntl(fd, F_GETFL);
	if (flags < 0)
		return errno;
	int mode = flags & O_ACCMODE;
	int one_way = direction == PFS_READ ? O_RDONLY : O_WRONLY;
	if (flags & O_PATH || (mode != O_RDWR && mode != one_way))
		return EBADF;
	/* There pwritev would ignore its offset. */
	return direction == PFS_WRITE && flags & O_APPEND ? EINVAL : 0;
}

/* Only the kernel can enforce the process's limit on the size of files, and send its signal. */
static bool passes_size_limit(enum pfs_direction direction, const struct pfs_window *window)
{
	struct rlimit limit;
	return direction == PFS_WRITE && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
	       (rlim_t)window->file_end > limit.rlim_cur;
}

static bool wants_list(const struct call *call, const struct pfs_window *window)
{
	return window->bytes > 0 && window->bytes <= PFS_MAX_BYTES &&
	       (call->direct || pfs_window_is_scattered(window));
}

/* read_ahead keeps the servers busy with the next window while this one is being fetched. */
static void read_ahead(struct call *call, struct pfs_window *window, struct pfs_window *next)
{
	if (!wants_list(call, window) || !wants_list(call, next))
		return;
	pfs_channel_read_ahead(&call->channel, window);
	/* A window that has to wait for memory must not wait for that of the next. */
	if (window->token != 0)
		pfs_channel_read_ahead(&call->channel, next);
}

static ssize_t move_window(struct call *call, const struct pfs_window *window)
{
	const struct pfs_carrier *c = &call->channel.carrier;
	ssize_t n = PFS_DECLINED;
	if (wants_list(call, window) && !passes_size_limit(c->direction, window))
		n = pfs_channel_move(&call->channel, window);
	return n == PFS_DECLINED ? pfs_plain_move(c->file, c->direction, window->slice) : n;
}

static ssize_t move_windows(struct call *call, const struct pfs_pattern *pattern)
{
	ssize_t total = 0;
	struct pfs_window window = pfs_window_cut(pattern, 0, call->runs);
	while (window.slice.first < pattern->count) {
		size_t spare = window.runs == call->runs ? call->max_runs : 0;
		struct pfs_window next =
			pfs_window_cut(pattern, window.slice.end, call->runs + spare);
		if (call->channel.carrier.direction == PFS_READ)
			read_ahead(call, &window, &next);
		ssize_t n = move_window(call, &window);
		if (n < 0)
			return -1;
		total += n;
		window = next;
	}
	return total;
}

static ssize_t move(int fd, enum pfs_direction direction, const struct pfs_pattern *pattern,
		    int refusal, bool direct)
{
	int error = check_access(fd, direction);
	if (error != 0 || refusal != 0) {
		errno = error != 0 ? error : refusal;
		return -1;
	}
	size_t max_runs = pattern->count < PFS_MAX_RUNS ? pattern->count : PFS_MAX_RUNS;
	struct call *call = NULL;
	if ((direct || pattern->count > 2) && pfs_is_regular(fd))
		call = malloc(sizeof *call + 2 * max_runs * sizeof *call->runs);
	struct pfs_slice all = {pattern, 0, pattern->count};
	if (!call)
		return pfs_plain_move(fd, direction, all);
	call->direct = direct;
	call->max_runs = max_runs;
	call->channel.carrier = pfs_carrier_of(fd, direction);
	call->channel.absent = false;
	ssize_t n = move_windows(call, pattern);
	error = errno;
	pfs_carrier_close(&call->channel.carrier);
	free(call);
	errno = error;
	return n;
}

ssize_t pfs_read_list(int fd, const struct pfs_segment *segments, size_t count)
{
	struct pfs_pattern pattern;
	return move(fd, PFS_READ, &pattern, pfs_pattern_of_list(&pattern, segments, count), false);
}

ssize_t pfs_write_list(int fd, const struct pfs_segment *segments, size_t count)
{
	struct pfs_pattern pattern;
	return move(fd, PFS_WRITE, &pattern, pfs_pattern_of_list(&pattern, segments, count), false);
}

ssize_t pfs_move_direct(int fd, enum pfs_direction direction, const struct pfs_segment *segments,
			size_t count)
{
	struct pfs_pattern pattern;
	return move(fd, direction, &pattern, pfs_pattern_of_list(&pattern, segments, count), true);
}

ssize_t pfs_read_strided(int fd, const struct pfs_strided *pattern)
{
	struct pfs_pattern checked;
	return move(fd, PFS_READ, &checked, pfs_pattern_of_strided(&checked, pattern), false);
}

ssize_t pfs_write_strided(int fd, const struct pfs_strided *pattern)
{
	struct pfs_pattern checked;
	return move(fd, PFS_WRITE, &checked, pfs_pattern_of_strided(&checked, pattern), false);
}
