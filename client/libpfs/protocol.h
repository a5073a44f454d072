/*
 * What libpfs and a mount say to each other. docs/formats.md sets it down, and
 * fuse/internal/lists has the mount's end.
 */
#ifndef PFS_PROTOCOL_H
#define PFS_PROTOCOL_H

#include <stdint.h>
#include <sys/ioctl.h>

enum {
	PFS_VERSION = 1,
	/* A reply has this mark, which no other filesystem would put there. */
	PFS_MARK = 0x4c736670,

	/* These bound one transfer. */
	PFS_MAX_BYTES = 4 << 20,
	PFS_MAX_RUNS = 16 << 10,
	PFS_MAX_PIECES = 64 << 10,

	PFS_FRAME_RUNS = 339,
	/* This is the largest value of an extended attribute. */
	PFS_MAX_XATTR = 64 << 10,
};

enum { PFS_OP_PROBE = 0, PFS_OP_READ = 1, PFS_OP_WRITE = 2 };

enum {
	/* In a request: the transfer is complete, and the mount is to carry it out. */
	PFS_FLAG_RUN = 1,
	/* In a reply: the mount has done nothing to the file, and has dropped the transfer. */
	PFS_FLAG_DECLINED = 2,
	/* In the requests of a read: wait neither for memory nor for the read. */
	PFS_FLAG_AHEAD = 4,
};

/* A run is count pieces of len bytes, each a stride after the one before it. */
struct pfs_run {
	int64_t offset, stride;
	uint32_t len, count;
};

/* A frame is a request, which the reply overwrites. */
struct pfs_frame {
	uint32_t mark;
	uint16_t version, op;
	uint16_t flags, run_count;
	uint32_t error;
	uint64_t token;
	int64_t file_size;
	uint32_t bytes, total_runs, pieces;
	uint32_t reserved;
	union {
		struct pfs_run runs[PFS_FRAME_RUNS];
		char node_name[256]; /* in a reply */
	};
};

_Static_assert(sizeof(struct pfs_frame) == 8184, "a frame must be the same for every compiler");

#define PFS_IOCTL_LIST _IOWR('p', 0xc2, struct pfs_frame)

#define PFS_NODE_INO (UINT64_MAX - 1)

/* The token follows as 16 hexadecimal digits. */
#define PFS_XATTR_LIST "system.pfs.list."
/* An id follows in decimal. The value describes the next servers after that one. */
#define PFS_XATTR_SERVERS "system.pfs.servers."
/* Every mount has this attribute, and no program can give it to another filesystem. */
#define PFS_XATTR_KEY_FILE "system.pfs.key_file"
#define PFS_XATTR_LAYOUT "user.pfs.layout"

#endif
