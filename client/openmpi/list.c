/* One cycle of a call, as one list. */
#include "fbtl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

struct list *new_list(const struct file *file, bool writes)
{
	const ompio_file_t *fh = file->fh;
	size_t count = (size_t)fh->f_num_of_io_entries;
	struct list *list = malloc(sizeof *list + count * sizeof *list->segments);
	if (!list)
		return NULL;
	*list = (struct list){
		.fd = fh->fd, .writes = writes, .call = current_call(file), .count = count};
	for (size_t i = 0; i < count; i++) {
		const mca_common_ompio_io_array_t *piece = &fh->f_io_array[i];
		list->segments[i] = (struct pfs_segment){(int64_t)(intptr_t)piece->offset,
							 piece->memory_address, piece->length};
		list->bytes += piece->length;
	}
	return list;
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
	ssize_t moved = list->writes ? pfs_write_list(list->fd, list->segments, list->count)
				     : pfs_read_list(list->fd, list->segments, list->count);
	if (moved < 0) {
		fail(list, errno);
		return;
	}
	list->moved = (size_t)moved;
	if (list->call && list->moved < list->bytes)
		list->call->met_end = true;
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
