#include "report/load/reread.h"

#include "report/load/rows.h"

struct rereader {
	struct row_visitor rows;
	const struct selection *selection;
	struct share_reader *reader;
	struct pg_times left; /* of the window being read */
	uint64_t *remainders;
};

static void pass_on(struct rereader *rereader, const struct report_window *window,
		    struct share share, int64_t start)
{
	if (!is_merged(rereader->selection, window))
		return;
	share.weight = share_weigh(rereader->selection, &share, rereader->remainders);
	if (share.weight)
		rereader->reader->visit(rereader->reader, window, &share, start);
}

static void reread_window(struct row_visitor *visitor, const struct report_window *window)
{
	container_of(visitor, struct rereader, rows)->left = window->times;
}

static void reread_part(struct row_visitor *visitor, const struct report_window *window,
			const struct report_part *part)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);
	const struct division shares =
		divide_part(rereader->selection, window, part, &rereader->left);

	vec_for_each(share, &shares)
		pass_on(rereader, window, *share, part->start);
}

static void reread_wait(struct row_visitor *visitor, const struct report_window *window,
			const struct report_wait *wait)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);

	if (window->has_parts)
		return;

	const struct division parts =
		divide_wait(rereader->selection, window, wait, &rereader->left);

	vec_for_each(share, &parts) {
		int64_t start = wait->start;

		if (share->state == STATE_RUNNABLE)
			start += (int64_t)wait->blocked_ns;
		if (share->state == STATE_RUNNABLE && share->tag != TAG_THROTTLED)
			start += (int64_t)wait->throttled_ns;
		pass_on(rereader, window, *share, start);
	}
}

static void reread_rest(struct row_visitor *visitor, const struct report_window *window)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);
	const struct division parts =
		divide_rest(rereader->selection, window, rereader->left, VIEW_PATH);

	vec_for_each(share, &parts)
		pass_on(rereader, window, *share, window->start);
}

static void reread_sample(struct row_visitor *visitor, const struct report_window *window,
			  const struct report_sample *sample)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);

	if (!rereader->reader->sample)
		pass_on(rereader, window, share_of_sample(rereader->selection, window, sample),
			sample->time);
	else if (is_merged(rereader->selection, window))
		rereader->reader->sample(rereader->reader, window, sample);
}

static void reread_before(struct row_visitor *visitor, const struct report_window *window,
			  const struct report_sample *sample)
{
	struct share_reader *reader = container_of(visitor, struct rereader, rows)->reader;

	reader->before(reader, window, sample);
}

int shares_read(const struct selection *selection, struct share_reader *reader, struct error *error)
{
	auto_free uint64_t *remainders = xcalloc(selection->sums.count, sizeof(*remainders));
	struct rereader rereader = {
		.rows = {reread_window, reread_part, reread_wait, reread_rest, reread_sample, false,
			 .before = reader->before ? reread_before : NULL},
		.selection = selection,
		.reader = reader,
		.remainders = remainders,
	};

	return selection_scan(selection, &rereader.rows, error);
}
