#include "report/common/window_causes.h"

void window_causes_free(struct window_causes *sum)
{
	tally_free(&sum->times);
	tally_free(&sum->samples);
}

void window_causes_begin(struct window_causes *sum, const struct report_window *window)
{
	window_causes_free(sum);
	sum->window = window;
	sum->left = window->times;
}

static void add_shares(struct window_causes *sum, const struct division shares)
{
	vec_for_each(share, &shares) {
		const uint32_t cause = cause_of_share(sum->causes, share);

		if (cause != NO_INDEX && share->state != STATE_RUNNING)
			tally_add(&sum->times, cause, share->weight);
	}
}

void window_causes_add_part(struct window_causes *sum, const struct report_part *part)
{
	add_shares(sum, divide_part(sum->causes->selection, sum->window, part, &sum->left));
}

void window_causes_add_wait(struct window_causes *sum, const struct report_wait *wait)
{
	if (!sum->window->has_parts)
		add_shares(sum, divide_wait(sum->causes->selection, sum->window, wait, &sum->left));
}

void window_causes_add_sample(struct window_causes *sum, const struct report_sample *sample)
{
	const struct selection *selection = sum->causes->selection;
	const struct share share = share_of_sample(selection, sum->window, sample);
	const uint32_t cause = cause_of_share(sum->causes, &share);

	if (cause != NO_INDEX && (sum->causes->of_event ? share.event == selection->event
							: share.measure != MEASURE_EVENT))
		tally_add(&sum->samples, cause, share.weight);
}

/* Running time that has no sample of its own is divided with the rest, so most of it goes here. */
static uint32_t cause_of_running(const struct window_causes *sum)
{
	const struct division running = divide_rest(sum->causes->selection, sum->window,
						    (struct pg_times){.running = 1}, VIEW_PATH);
	const uint32_t unattributed = cause_of_share(sum->causes, running.items);

	return unattributed == NO_INDEX ? sum->causes->heaviest_running : unattributed;
}

uint32_t window_causes_end(struct window_causes *sum)
{
	const struct report_window *window = sum->window;
	const uint64_t running = window->scope == PG_SCOPE_THREAD && !sum->causes->of_event
					 ? window->times.running
					 : sum->samples.total;

	add_shares(sum, divide_rest(sum->causes->selection, window, sum->left, VIEW_PATH));
	vec_for_each(entry, &sum->samples.entries)
		if (running && entry->weight)
			tally_add(&sum->times, entry->key,
				  (unsigned __int128)entry->weight * running / sum->samples.total);
	if (running && !sum->samples.total && cause_of_running(sum) != NO_INDEX)
		tally_add(&sum->times, cause_of_running(sum), running);
	return sum->times.entries.count ? tally_top(&sum->times).key : NO_INDEX;
}
