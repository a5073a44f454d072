#include "window.h"

/* A piece is bytes of the file that segments cover one after the other. */
struct piece {
	int64_t offset;
	size_t len;
};

static bool continues(const struct pfs_run *run, struct piece piece)
{
	int64_t last = run->offset + run->stride * (run->count - 1);
	return piece.len == run->len && (run->count == 1 || piece.offset - last == run->stride);
}

static void add(struct pfs_window *w, struct piece piece)
{
	if (piece.len == 0)
		return;
	w->piece_count++;
	if (piece.offset + (int64_t)piece.len > w->file_end)
		w->file_end = piece.offset + (int64_t)piece.len;
	if (w->run_count == 0 || !continues(&w->runs[w->run_count - 1], piece)) {
		w->runs[w->run_count++] =
			(struct pfs_run){.offset = piece.offset, .len = piece.len, .count = 1};
		return;
	}
	struct pfs_run *run = &w->runs[w->run_count - 1];
	if (run->count++ == 1)
		run->stride = piece.offset - run->offset;
}

struct pfs_window pfs_window_cut(const struct pfs_pattern *pattern, size_t first,
				 struct pfs_run *runs)
{
	struct pfs_window w = {.slice = {pattern, first, first}, .runs = runs};
	struct piece open = {0};
	for (; w.slice.end < pattern->count; w.slice.end++) {
		struct pfs_segment next = pfs_pattern_at(pattern, w.slice.end);
		if (next.len == 0)
			continue;
		if (w.bytes > 0 && w.bytes + next.len > PFS_MAX_BYTES)
			break;
		if (next.offset != open.offset + (int64_t)open.len) {
			add(&w, open);
			open = (struct piece){.offset = next.offset};
			if (w.run_count == PFS_MAX_RUNS || w.piece_count == PFS_MAX_PIECES)
				break;
		}
		if (w.bytes == 0)
			w.packed = next.buf;
		else if (w.packed && next.buf != w.packed + w.bytes)
			w.packed = NULL;
		open.len += next.len;
		w.bytes += next.len;
	}
	add(&w, open);
	return w;
}

bool pfs_window_is_scattered(const struct pfs_window *window)
{
	/*
	 * Linux makes a request of each piece, and of each 256 buffers. A list costs about as much
	 * as two such requests, and one more for each 256 KiB that it has to pack.
	 */
	size_t requests = window->piece_count + (window->slice.end - window->slice.first) / 256;
	return requests > 2 + window->bytes / (256 << 10);
}
