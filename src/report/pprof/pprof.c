/* pprof's profile, with the stacks and weights of the folded format, window by window. */
#include <math.h>

#include "report/compare/compare.h"
#include "report/load/reread.h"
#include "report/pprof/encoder.h"

/* A window's shares are summed, up to this many kinds at a time. */
#define MAX_PENDING_SHARES 65536

struct pprof_exporter {
	struct share_reader reader;
	struct pprof_encoder encoder;
	double base_scale; /* while the base of --compare is written; else 0 */

	/* The window whose shares are being summed. */
	int64_t window;
	uint32_t capture;
	int64_t uid;   /* a string */
	int64_t label; /* a string, or -1 */
	VEC(struct share) shares;
	struct map share_indexes;
};

static void put_sample(struct pprof_exporter *exporter, const struct share *share)
{
	struct pprof_encoder *encoder = &exporter->encoder;
	const struct selection *selection = encoder->selection;
	struct pprof_sample sample = {0};

	pprof_add_stack(selection, share, &sample);
	pprof_add_label(encoder, &sample, "window", NULL, exporter->window);
	pprof_add_label(encoder, &sample, "uid", NULL, 0)->str = exporter->uid;
	pprof_add_state_labels(encoder, share, &sample);
	pprof_add_label(encoder, &sample, "comm", comm_of(selection, share->thread), 0);
	pprof_add_label(encoder, &sample, "pid", NULL, share->thread.pid);
	pprof_add_label(encoder, &sample, "tid", NULL, share->thread.tid);
	if (exporter->label >= 0)
		pprof_add_label(encoder, &sample, "label", NULL, 0)->str = exporter->label;
	if (selection->captures.count > 1)
		pprof_add_label(encoder, &sample, "capture",
				selection->captures.items[exporter->capture].path, 0);
	if (exporter->base_scale == 0) {
		pprof_put_sample(encoder, &sample, share->weight);
		return;
	}
	/* This is what pprof itself makes of -diff_base. */
	pprof_add_label(encoder, &sample, "pprof::base", "true", 0);
	pprof_put_sample(encoder, &sample, -llround(exporter->base_scale * (double)share->weight));
}

static void put_shares(struct pprof_exporter *exporter)
{
	vec_for_each(share, &exporter->shares)
		put_sample(exporter, share);
	exporter->shares.count = 0;
	map_free(&exporter->share_indexes);
}

static void add_share(struct share_reader *reader, const struct report_window *window,
		      const struct share *share, int64_t start)
{
	struct pprof_exporter *exporter = container_of(reader, struct pprof_exporter, reader);
	const uint64_t key =
		hash_mix(hash_bytes((uint64_t)share->next << 32 | share->quota, &share->thread,
				    sizeof(share->thread)),
			 (uint64_t)(share->tag * STATE_COUNT + share->state) << 32 | share->stack);
	uint64_t index;

	(void)start;
	if (window->id != exporter->window || window->capture != exporter->capture ||
	    exporter->shares.count == MAX_PENDING_SHARES) {
		put_shares(exporter);
		exporter->window = window->id;
		exporter->capture = window->capture;
		exporter->uid = pprof_window_label(
			&exporter->encoder, uid_of(exporter->encoder.selection, window).text);
		exporter->label = window->raw_label ? pprof_window_label(&exporter->encoder,
									 window->raw_label)
						    : -1;
	}
	if (numbers_get(&exporter->share_indexes, key, &index)) {
		exporter->shares.items[index].weight += share->weight;
		return;
	}
	numbers_put(&exporter->share_indexes, key, exporter->shares.count);
	vec_push(&exporter->shares, *share);
}

static void add_before(struct share_reader *reader, const struct report_window *window,
		       const struct report_sample *sample)
{
	const struct pprof_exporter *exporter = container_of(reader, struct pprof_exporter, reader);
	const struct share share = share_before(exporter->encoder.selection, window, sample);

	add_share(reader, window, &share, sample->time);
}

static int put_selection(struct pprof_exporter *exporter, struct error *error)
{
	exporter->capture = NO_INDEX;

	const int status = shares_read(exporter->encoder.selection, &exporter->reader, error);

	put_shares(exporter);
	pprof_put_locations(&exporter->encoder);
	return status;
}

static int pprof_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	struct pprof_exporter exporter = {.reader = {.visit = add_share, .before = add_before}};
	int status =
		pprof_begin(&exporter.encoder, report, pprof_sample_type(selection), out, error);

	if (status)
		return status;
	status = put_selection(&exporter, error);
	if (!status && report->base) {
		exporter.base_scale = base_scale(report);
		pprof_turn_to(&exporter.encoder, report->base->selections);
		status = put_selection(&exporter, error);
	}
	pprof_end(&exporter.encoder);
	vec_free(&exporter.shares);
	return status;
}

const struct report_format pprof_format = {
	.name = "pprof",
	.extensions = ".pb.gz .pprof .pprof.gz .pb ",
	.help = "for pprof, Parca and Pyroscope",
	.binary = true,
	.only_stacks = true,
	.can_follow = true,
	.write = pprof_write,
};
