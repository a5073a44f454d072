/* One cycle of a call, as one list. */
#include "fbtl.h"

#include <errno.h>
#include <fcntl.h>
#include <protocol.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <transfer.h>

struct list *empty_list(struct file *file, bool writes, size_t count)
{
	struct list *list = malloc(sizeof *list + count * sizeof *list->segments);
	if (list)
		*list = (struct list){
			.file = file, .writes = writes, .call = current_call(file), .count = count};
	return list;
}

/*
 * takes_turns reports whether a list is large, and has skipped at least its own size since the last
 * such. Then the bytes between are other ranks': read-ahead would fetch those for nothing, and
 * plain writes would wait for each other. A rank that streams keeps the caches.
 */
static bool takes_turns(const struct list *list)
{
	if (list->bytes < DIRECT_SIZE)
		return false;
	const struct pfs_segment *last = &list->segments[list->count - 1];
	int64_t end = (int64_t)(last->offset + last->len);
	int64_t before = atomic_exchange(&list->file->large_end, end);
	int64_t start = list->segments[0].offset;
	return start > before && (uint64_t)start - before >= list->bytes;
}

struct list *new_list(struct file *file, bool writes)
{
	const ompio_file_t *fh = file->fh;
	size_t count = (size_t)fh->f_num_of_io_entries;
	struct list *list = empty_list(file, writes, count);
	if (!list)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		const mca_common_ompio_io_array_t *piece = &fh->f_io_array[i];
		list->segments[i] = (struct pfs_segment){(int64_t)(intptr_t)piece->offset,
							 piece->memory_address, piece->length};
		list->bytes += piece->length;
	}
	list->direct = takes_turns(list);
	return list;
}

int64_t unit_of(const ompio_file_t *fh)
{
	size_t stripe = OMPIO_MAX(fh->f_stripe_size, 1);
	return (int64_t)OMPIO_MIN((DIRECT_SIZE + stripe - 1) / stripe * stripe, PFS_MAX_BYTES);
}

struct list *cut_list(const struct list *list)
{
	size_t unit = (size_t)unit_of(list->file->fh);
	size_t most = 2 * list->count + list->bytes / unit;
	struct list *cut = empty_list(list->file, list->writes, most);
	if (!cut)
		return NULL;
	cut->bytes = list->bytes;
	cut->count = 0;
	for (size_t i = 0; i < list->count; i++) {
		struct pfs_segment s = list->segments[i];
		for (size_t done = 0, len = 0; done < s.len; done += len) {
			uint64_t offset = s.offset + done;
			len = OMPIO_MIN(s.len - done, unit - offset % unit);
			cut->segments[cut->count++] =
				(struct pfs_segment){(int64_t)offset, (char *)s.buf + done, len};
		}
	}
	return cut;
}

static ssize_t transfer(const struct list *list)
{
	int fd = list->file->fh->fd;
	struct list *cut = list->direct ? cut_list(list) : NULL;
	if (!cut)
		return list->writes ? pfs_write_list(fd, list->segments, list->count)
				    : pfs_read_list(fd, list->segments, list->count);
	enum pfs_direction direction = list->writes ? PFS_WRITE : PFS_READ;
	ssize_t moved = pfs_move_direct(fd, direction, cut->segments, cut->count);
	int error = errno;
	free(cut);
	errno = error;
	return moved;
}

static void fail(struct list *list, int error)
{
	list->error = error;
	if (list->call && list->call->error == 0)
		list->call->error = error;
}

void move_list(struct list *list)
{
	if (list->call && list->call->error != 0)
		return;
	ssize_t moved = transfer(list);
	if (moved < 0)
		fail(list, errno);
	else
		list->moved = (size_t)moved;
}

/* The lock belongs to the descriptor, so two handles of one rank exclude each other too. */
static int set_lock(int fd, struct flock range)
{
	while (fcntl(fd, F_OFD_SETLKW, &range) != 0) {
		if (errno != EINTR)
			return errno;
	}
	return 0;
}

static int lock_range(struct file *file, struct flock range)
{
	pthread_mutex_lock(&file->locking);
	int error = set_lock(file->fh->fd, range);
	if (error != 0)
		pthread_mutex_unlock(&file->locking);
	return error;
}

int unlock_range(struct file *file)
{
	int error = set_lock(file->fh->fd, (struct flock){.l_type = F_UNLCK});
	pthread_mutex_unlock(&file->locking);
	return error;
}

/*
 * range_of covers a list's call with one lock, so that no rank waits while it holds one. If more
 * cycles follow, their offsets are not known yet, and the range is the whole file.
 */
static struct flock range_of(const struct list *list)
{
	struct flock range = {.l_type = list->writes ? F_WRLCK : F_RDLCK};
	if (list->call && list->call->bytes != 0 && list->call->bytes != list->bytes)
		return range;
	uint64_t start = UINT64_MAX;
	uint64_t end = 0;
	for (size_t i = 0; i < list->count; i++) {
		uint64_t offset = (uint64_t)list->segments[i].offset;
		start = OMPIO_MIN(start, offset);
		end = OMPIO_MAX(end, offset + list->segments[i].len);
	}
	range.l_start = (off_t)start;
	range.l_len = (off_t)(end - start);
	return range;
}

void move_list_now(struct file *file, struct list *list)
{
	struct call *call = list->call;
	if (!file->fh->f_atomicity || list->bytes == 0 || (call && call->locked)) {
		move_list(list);
		return;
	}
	int error = lock_range(file, range_of(list));
	if (error == 0) {
		move_list(list);
		if (call && call->bytes != 0)
			call->locked = true;
		else
			error = unlock_range(file);
	}
	if (error != 0)
		fail(list, error);
}
