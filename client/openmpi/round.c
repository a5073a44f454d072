/* One round: the ranks tell the aggregators of their pieces, and the bytes follow. */
#include "exchange.h"

#include <stdlib.h>

static bool side_init(struct side *side, size_t ranks)
{
	side->starts = calloc(ranks, sizeof(int));
	side->sizes = calloc(ranks, sizeof(int));
	side->counts = calloc(ranks, sizeof(int));
	side->zeros = calloc(ranks, sizeof(int));
	side->types = calloc(ranks, sizeof(MPI_Datatype));
	return side->starts && side->sizes && side->counts && side->zeros && side->types;
}

static void side_destroy(struct side *side)
{
	free(side->starts);
	free(side->sizes);
	free(side->counts);
	free(side->zeros);
	free(side->types);
}

bool round_init(struct round *round, const struct list *list)
{
	*round = (struct round){.file = list->file, .writes = list->writes};
	size_t ranks = (size_t)list->file->fh->f_size;
	return side_init(&round->own, ranks) && side_init(&round->all, ranks);
}

void round_destroy(struct round *round)
{
	side_destroy(&round->own);
	side_destroy(&round->all);
}

/* make_type describes the memory of a rank's pieces, so that MPI packs and unpacks them. */
static bool make_type(struct side *side, int rank)
{
	const struct pfs_segment *pieces = side->pieces + side->starts[rank] / sizeof *pieces;
	size_t count = side->sizes[rank] / sizeof *pieces;
	int *lengths = malloc(count * sizeof *lengths);
	MPI_Aint *addresses = malloc(count * sizeof *addresses);
	if (lengths && addresses) {
		for (size_t i = 0; i < count; i++) {
			lengths[i] = (int)pieces[i].len;
			addresses[i] = (MPI_Aint)pieces[i].buf;
		}
		if (PMPI_Type_create_hindexed((int)count, lengths, addresses, MPI_BYTE,
					      &side->types[rank]) == MPI_SUCCESS)
			side->counts[rank] = 1;
	}
	free(lengths);
	free(addresses);
	return side->counts[rank] == 1 && PMPI_Type_commit(&side->types[rank]) == MPI_SUCCESS;
}

static bool make_types(struct side *side, int ranks)
{
	for (int rank = 0; rank < ranks; rank++) {
		side->types[rank] = MPI_BYTE;
		if (side->sizes[rank] > 0 && !make_type(side, rank))
			return false;
	}
	return true;
}

static void free_types(struct side *side, int ranks)
{
	for (int rank = 0; rank < ranks; rank++) {
		if (side->counts[rank] == 1)
			PMPI_Type_free(&side->types[rank]);
		side->counts[rank] = 0;
	}
}

/* room_for_domain returns a list with room for the pieces of all ranks, or NULL. */
static struct list *room_for_domain(struct round *round)
{
	struct file *file = round->file;
	size_t count = 0;
	for (int rank = 0; rank < file->fh->f_size; rank++) {
		round->all.starts[rank] = (int)(count * sizeof(struct pfs_segment));
		count += round->all.sizes[rank] / sizeof(struct pfs_segment);
		if (count > MAX_PIECES)
			return NULL;
	}
	if (count > 0 && !file->image)
		file->image = malloc(MAX_DOMAIN);
	return count == 0 || file->image ? empty_list(file, round->writes, count) : NULL;
}

static int by_offset(const void *a, const void *b)
{
	int64_t x = ((const struct pfs_segment *)a)->offset;
	int64_t y = ((const struct pfs_segment *)b)->offset;
	return (x > y) - (x < y);
}

/* put_in_order also leaves each byte in only one piece. libpfs joins those that touch. */
static void put_in_order(struct list *list)
{
	qsort(list->segments, list->count, sizeof *list->segments, by_offset);
	int64_t end = 0;
	for (size_t i = 0; i < list->count; i++) {
		struct pfs_segment *s = &list->segments[i];
		int64_t shared = OMPIO_MIN(OMPIO_MAX(end - s->offset, 0), (int64_t)s->len);
		s->offset += shared;
		s->buf = (char *)s->buf + shared;
		s->len -= shared;
		end = OMPIO_MAX(end, s->offset + (int64_t)s->len);
		list->bytes += s->len;
	}
	list->direct = list->bytes >= DIRECT_SIZE;
}

/* gather_pieces fills the list of a domain, whose memory is the image, and makes the types. */
static bool gather_pieces(struct round *round, struct list *domain)
{
	const struct file *file = round->file;
	struct side *own = &round->own;
	struct side *all = &round->all;
	all->pieces = domain->segments;
	if (PMPI_Alltoallv(own->pieces, own->sizes, own->starts, MPI_BYTE, all->pieces, all->sizes,
			   all->starts, MPI_BYTE, file->fh->f_comm) != MPI_SUCCESS)
		return false;
	for (size_t i = 0; i < domain->count; i++)
		all->pieces[i].buf = file->image + (all->pieces[i].offset - round->domain_start);
	if (!make_types(own, file->fh->f_size) || !make_types(all, file->fh->f_size))
		return false;
	put_in_order(domain);
	return true;
}

static bool pass_bytes(const struct side *from, const struct side *to, MPI_Comm comm)
{
	return PMPI_Alltoallw(MPI_BOTTOM, from->counts, from->zeros, from->types, MPI_BOTTOM,
			      to->counts, to->zeros, to->types, comm) == MPI_SUCCESS;
}

static bool write_domain(struct round *round, struct list *domain)
{
	const ompio_file_t *fh = round->file->fh;
	bool gathered = gather_pieces(round, domain);
	if (agree(fh, !gathered) || !pass_bytes(&round->own, &round->all, fh->f_comm))
		return false;
	move_list(domain);
	return true;
}

static bool read_domain(struct round *round, struct list *domain)
{
	const ompio_file_t *fh = round->file->fh;
	bool gathered = gather_pieces(round, domain);
	if (gathered)
		move_list(domain);
	return !agree(fh, !gathered || domain->moved < domain->bytes) &&
	       pass_bytes(&round->all, &round->own, fh->f_comm);
}

bool run_round(struct round *round)
{
	const ompio_file_t *fh = round->file->fh;
	if (PMPI_Alltoall(round->own.sizes, 1, MPI_INT, round->all.sizes, 1, MPI_INT, fh->f_comm) !=
	    MPI_SUCCESS)
		return false;
	struct list *domain = room_for_domain(round);
	bool moved = !agree(fh, !domain) && domain &&
		     (round->writes ? write_domain(round, domain) : read_domain(round, domain));
	free_types(&round->own, fh->f_size);
	free_types(&round->all, fh->f_size);
	free(domain);
	return moved;
}
