/* Whether the ranks' lists go through aggregators, and which of those takes what. */
#include "exchange.h"

#include <stdlib.h>

/*
 * An I/O server has work for each piece, and reads and checks whole blocks of 4 KiB. From these
 * mean sizes of a piece on, that costs less than passing the bytes between ranks.
 */
enum { SMALL_READ = 8 << 10, SMALL_WRITE = 256 << 10 };

/* If the lists have less than this part of what they span, few of their pieces touch. */
enum { MIN_DENSITY = 4 };

enum { AGGREGATORS_PER_SERVER = 4 };

/* A survey is what all ranks know of each other's lists. */
struct survey {
	/* These are the largest of any rank, so that even hints that differ lead to one plan. */
	struct {
		int64_t minus_start, end, aggregators, domain_size;
	} most;
	struct {
		int64_t bytes, pieces;
	} sum;
};

/* A plan deals some units of the file out evenly over rounds * aggregators domains. */
struct plan {
	int64_t unit, first, units;
	int64_t rounds, aggregators;
};

/* The copies of a view may overlap, and its offsets may be beyond any file. */
static bool ascends(const struct list *list)
{
	int64_t end = 0;
	for (size_t i = 0; i < list->count; i++) {
		const struct pfs_segment *s = &list->segments[i];
		if (s->offset < end || s->offset > INT64_MAX / 2)
			return false;
		end = s->offset + (int64_t)s->len;
	}
	return true;
}

static int64_t wanted_aggregators(const ompio_file_t *fh)
{
	char text[MPI_MAX_INFO_VAL + 1];
	int64_t hint = get_hint(fh, "cb_nodes", text) ? strtoll(text, NULL, 10) : 0;
	return hint > 0 ? hint : AGGREGATORS_PER_SERVER * OMPIO_MAX(fh->f_stripe_count, 1);
}

static bool reduce(const ompio_file_t *fh, void *fields, size_t size, MPI_Op op)
{
	int count = (int)(size / sizeof(int64_t));
	return PMPI_Allreduce(MPI_IN_PLACE, fields, count, MPI_INT64_T, op, fh->f_comm) == 0;
}

/* take_survey returns false if no rank has a list. Collective. */
static bool take_survey(struct survey *s, const struct list *list)
{
	const ompio_file_t *fh = list->file->fh;
	*s = (struct survey){{INT64_MIN, 0, wanted_aggregators(fh), fh->f_bytes_per_agg},
			     {(int64_t)list->bytes, 0}};
	for (size_t i = 0; i < list->count; i++) {
		const struct pfs_segment *piece = &list->segments[i];
		s->sum.pieces += i == 0 || piece->offset != s->most.end;
		s->most.minus_start = OMPIO_MAX(s->most.minus_start, -piece->offset);
		s->most.end = piece->offset + (int64_t)piece->len;
	}
	return reduce(fh, &s->most, sizeof s->most, MPI_MAX) && s->most.end > 0 &&
	       reduce(fh, &s->sum, sizeof s->sum, MPI_SUM);
}

static bool pays(const struct survey *s, bool writes)
{
	return s->sum.bytes / s->sum.pieces < (writes ? SMALL_WRITE : SMALL_READ) &&
	       s->sum.bytes >= (s->most.end + s->most.minus_start) / MIN_DENSITY;
}

static struct plan make_plan(const struct survey *s, const ompio_file_t *fh)
{
	struct plan p = {.unit = unit_of(fh)};
	p.first = -s->most.minus_start / p.unit;
	p.units = (s->most.end - 1) / p.unit + 1 - p.first;
	p.aggregators = OMPIO_MIN(OMPIO_MIN(s->most.aggregators, fh->f_size), p.units);
	int64_t in_domain = OMPIO_MAX(OMPIO_MIN(s->most.domain_size, MAX_DOMAIN) / p.unit, 1);
	p.rounds = (p.units - 1) / (in_domain * p.aggregators) + 1;
	return p;
}

static int64_t domain_start(const struct plan *p, int64_t domain)
{
	return (p->first + domain * p->units / (p->rounds * p->aggregators)) * p->unit;
}

/* deal readies round n with the pieces from next on, and returns the first that it has left. */
static size_t deal(struct round *round, const struct plan *p, int64_t n, struct list *cut,
		   size_t next)
{
	const ompio_file_t *fh = round->file->fh;
	round->own.pieces = cut->segments;
	for (int64_t i = 0; i < p->aggregators; i++) {
		/* Aggregators lie far apart, since ranks that follow each other share a node. */
		int64_t rank = i * fh->f_size / p->aggregators;
		int64_t domain = n * p->aggregators + i;
		if (rank == fh->f_rank)
			round->domain_start = domain_start(p, domain);
		size_t first = next;
		int64_t end = domain_start(p, domain + 1);
		while (next < cut->count && cut->segments[next].offset < end)
			next++;
		round->own.starts[rank] = (int)(first * sizeof *cut->segments);
		round->own.sizes[rank] = (int)((next - first) * sizeof *cut->segments);
	}
	return next;
}

/* run_plan returns false on all ranks if they have to move their own lists after all. */
static bool run_plan(const struct plan *p, const struct list *list)
{
	struct round round;
	struct list *cut = cut_list(list);
	bool ready = round_init(&round, list) && cut && cut->count <= MAX_PIECES;
	bool going = !agree(list->file->fh, !ready) && ready;
	size_t next = 0;
	for (int64_t n = 0; going && n < p->rounds; n++) {
		next = deal(&round, p, n, cut, next);
		going = run_round(&round);
	}
	round_destroy(&round);
	free(cut);
	return going;
}

/* take_part moves a list, which may be empty. It returns false if all are. Collective. */
static bool take_part(struct list *list)
{
	struct survey survey;
	bool any = take_survey(&survey, list);
	if (any && pays(&survey, list->writes)) {
		struct plan plan = make_plan(&survey, list->file->fh);
		if (run_plan(&plan, list)) {
			list->moved = list->bytes;
			return true;
		}
	}
	if (list->count > 0)
		move_list(list);
	return any;
}

void move_list_together(struct list *list)
{
	if (list->bytes > 0 && ascends(list))
		take_part(list);
	else
		move_list(list);
}

void help_others(struct call *call, bool writes)
{
	struct list none = {.file = call->file, .writes = writes, .call = call};
	while (take_part(&none))
		continue;
}
