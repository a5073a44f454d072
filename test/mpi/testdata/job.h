/* What the jobs share. Even ranks work in one mount, and odd ranks in another. */
#ifndef JOB_H
#define JOB_H

#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern int rank, ranks;

/* A failure prints this, so that a loop can say where it was. */
extern const char *context;

void expect_at(const char *file, int line, const char *what, long long got, long long want);
#define EXPECT(got, want) expect_at(__FILE__, __LINE__, #got, (got), (want))

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

/* An error on a file that this has opened ends the job. */
MPI_File open_file(const char *name, int amode, MPI_Info info);

int class_of(int code);
int count_of(const MPI_Status *status);
void barrier(void);
void sync_barrier_sync(MPI_File file);

/* hint returns what MPI_File_get_info has for a key, or "". It lasts until the next call. */
const char *hint(MPI_File file, const char *key);

/* io_counter returns a field of /proc/self/io. */
long io_counter(const char *name);

/* view shows pieces of a file, from an offset on. */
void view(MPI_File file, MPI_Offset offset, int piece, int stride);

/* A way is one of MPI's calls for moving bytes, and what completes it. */
enum way {
	AT_ALL, ALL, AT, NEXT, I_AT, I_NEXT, I_AT_ALL, I_ALL, SPLIT_AT, SPLIT, WAYS
};
extern const char *const way_names[WAYS];

/* These move bytes at an offset in the view, and return an error code. */
int write_by(enum way way, MPI_File file, MPI_Offset at, void *buf, int count, MPI_Status *status);
int read_by(enum way way, MPI_File file, MPI_Offset at, void *buf, int count, MPI_Status *status);

void job_atomic(void);
void job_choose(void);
void job_errors(void);
void job_exchange(void);
void job_files(void);
void job_full(void);
void job_hints(void);
void job_strided(void);
void job_turns(void);

#endif
