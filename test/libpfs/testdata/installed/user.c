/* user FILE is both C and C++. It writes every other byte of a new file. */
#include <fcntl.h>
#include <pfs.h>

int main(int argc, char **argv)
{
	char letters[] = "abc";
	struct pfs_strided pattern = {0, letters, 1, 3, 2, 1};
	int fd = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_EXCL, 0644) : -1;
	return pfs_write_strided(fd, &pattern) == 3 ? 0 : 1;
}
