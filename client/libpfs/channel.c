#define _GNU_SOURCE
#include "channel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* A transfer is one window on its way. Its bytes are packed, in the order of the segments. */
struct transfer {
	struct pfs_channel *channel;
	const struct pfs_window *window;
	uint64_t token; /* 0 until the mount has answered */
};

static size_t min(size_t a, size_t b)
{
	return a < b ? a : b;
}

bool pfs_is_regular(int fd)
{
	/* An fstat could ask every server of the file for its size. */
	struct statx st;
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &st) == 0 &&
	       S_ISREG(st.stx_mode);
}

static bool answered(int fd, struct pfs_frame *frame)
{
	return ioctl(fd, PFS_IOCTL_LIST, frame) == 0 && frame->mark == PFS_MARK;
}

int pfs_has_lists(int fd)
{
	struct pfs_frame frame = {.version = PFS_VERSION, .op = PFS_OP_PROBE};
	if (fcntl(fd, F_GETFD) < 0)
		return -1;
	return pfs_is_regular(fd) && answered(fd, &frame) && frame.error == 0;
}

/* send_frame sends some of the runs. It returns 0, -1 or PFS_DECLINED. */
static int send_frame(struct transfer *t, size_t first, size_t count, uint16_t flags)
{
	struct pfs_carrier *carrier = &t->channel->carrier;
	struct pfs_frame *frame = &t->channel->frame;
	*frame = (struct pfs_frame){
		.version = PFS_VERSION,
		.op = carrier->direction == PFS_READ ? PFS_OP_READ : PFS_OP_WRITE,
		.flags = flags,
		.run_count = count,
		.token = t->token,
		.bytes = t->window->bytes,
		.total_runs = t->window->run_count,
		.pieces = t->window->piece_count,
	};
	memcpy(frame->runs, t->window->runs + first, count * sizeof *frame->runs);
	if (!answered(carrier->file, frame)) {
		t->channel->absent = true;
		return PFS_DECLINED;
	}
	if (frame->flags & PFS_FLAG_DECLINED)
		return PFS_DECLINED;
	if (frame->error != 0) {
		errno = (int)frame->error;
		return -1;
	}
	t->token = frame->token;
	frame->node_name[sizeof frame->node_name - 1] = '\0';
	if (t->window->bytes >= PFS_CHUNK)
		pfs_carrier_seek_node(carrier, frame->node_name);
	return 0;
}

/* run sends all the runs, and has the mount read or write them. */
static int run(struct transfer *t, uint16_t flags)
{
	size_t total = t->window->run_count;
	int status = 0;
	for (size_t sent = 0; status == 0 && sent < total; sent += PFS_FRAME_RUNS) {
		size_t count = min(total - sent, PFS_FRAME_RUNS);
		if (sent + count == total)
			flags |= PFS_FLAG_RUN;
		status = send_frame(t, sent, count, flags);
	}
	return status;
}

static bool carry(const struct transfer *t, void *bytes, size_t len)
{
	return len == 0 || pfs_carry(&t->channel->carrier, t->token, bytes, len);
}

static bool pack(const struct transfer *t)
{
	if (t->window->packed)
		return carry(t, t->window->packed, t->window->bytes);
	struct pfs_slice slice = t->window->slice;
	size_t filled = 0;
	for (size_t i = slice.first; i < slice.end; i++) {
		struct pfs_segment s = pfs_pattern_at(slice.pattern, i);
		for (size_t done = 0; done < s.len;) {
			size_t n = min(s.len - done, PFS_CHUNK - filled);
			memcpy(t->channel->chunk + filled, (char *)s.buf + done, n);
			done += n;
			filled = (filled + n) % PFS_CHUNK;
			if (filled == 0 && !carry(t, t->channel->chunk, PFS_CHUNK))
				return false;
		}
	}
	return carry(t, t->channel->chunk, filled);
}

/* below returns how much of a segment lies before the end of a file. */
static size_t below(struct pfs_segment s, int64_t file_size)
{
	int64_t room = file_size - s.offset;
	if (room <= 0)
		return 0;
	return (uint64_t)room < s.len ? (size_t)room : s.len;
}

/* unpack takes a read's bytes. The mount has packed only those before the end of the file. */
static ssize_t unpack(const struct transfer *t, int64_t file_size, size_t bytes)
{
	if (t->window->packed && bytes == t->window->bytes)
		return carry(t, t->window->packed, bytes) ? (ssize_t)bytes : PFS_DECLINED;
	struct pfs_slice slice = t->window->slice;
	size_t taken = 0;
	for (size_t i = slice.first; i < slice.end; i++) {
		struct pfs_segment s = pfs_pattern_at(slice.pattern, i);
		size_t len = below(s, file_size);
		if (len > bytes - taken)
			return PFS_DECLINED;
		for (size_t done = 0; done < len;) {
			size_t at = taken % PFS_CHUNK;
			if (at == 0 && !carry(t, t->channel->chunk, min(bytes - taken, PFS_CHUNK)))
				return PFS_DECLINED;
			size_t n = min(len - done, PFS_CHUNK - at);
			memcpy((char *)s.buf + done, t->channel->chunk + at, n);
			done += n;
			taken += n;
		}
	}
	return (ssize_t)taken;
}

static ssize_t read_window(struct transfer *t)
{
	int status = t->token != 0 ? send_frame(t, 0, 0, PFS_FLAG_RUN) : run(t, 0);
	const struct pfs_frame *reply = &t->channel->frame;
	return status == 0 ? unpack(t, reply->file_size, reply->bytes) : status;
}

static ssize_t write_window(struct transfer *t)
{
	int status = send_frame(t, 0, 0, 0);
	if (status == 0)
		status = pack(t) ? run(t, 0) : PFS_DECLINED;
	return status == 0 ? (ssize_t)t->window->bytes : status;
}

ssize_t pfs_channel_move(struct pfs_channel *channel, const struct pfs_window *window)
{
	struct transfer t = {.channel = channel, .window = window, .token = window->token};
	if (channel->absent)
		return PFS_DECLINED;
	return channel->carrier.direction == PFS_READ ? read_window(&t) : write_window(&t);
}

void pfs_channel_read_ahead(struct pfs_channel *channel, struct pfs_window *window)
{
	struct transfer t = {.channel = channel, .window = window};
	if (window->token == 0 && !channel->absent && run(&t, PFS_FLAG_AHEAD) == 0)
		window->token = t.token;
}
