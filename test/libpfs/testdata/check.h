/* The program check has the parts of the tests that must be C. Its first argument names one. */
#ifndef CHECK_H
#define CHECK_H

#include <pfs.h>
#include <stdatomic.h>

#define REQUIRE(condition) ((condition) ? (void)0 : failed(__FILE__, __LINE__, #condition))
_Noreturn void failed(const char *file, int line, const char *condition);

/* plain_calls counts the library's calls of preadv and pwritev, which the linker diverts. */
extern atomic_long plain_calls;
/* xattr_calls counts those of fgetxattr and fsetxattr. */
extern atomic_long xattr_calls;

int64_t number(const char *text);
int open_file(const char *path, int flags);
/* allocate returns zeroed memory. */
void *allocate(size_t size);

/* A generator gives the numbers that a seed fixes. */
struct generator {
	uint64_t state;
};
size_t below(struct generator *g, size_t limit);
void fill(struct generator *g, unsigned char *bytes, size_t len);

void run_model(char **args);
void run_shared(char **args);
void run_killed(char **args);
void run_huge(char **args);
void run_sink(char **args);
void run_refusals(char **args);
void run_strided(char **args);
void run_layout(char **args);
void run_servers(char **args);

#endif
