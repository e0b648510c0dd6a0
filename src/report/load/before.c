#include "report/load/before.h"

#include <errno.h>
#include <sys/param.h>

#include "base/intervals.h"
#include "report/common/shares.h"
#include "report/format.h"
#include "report/load/names.h"

/* Added to a time, so that none of a capture's is negative. */
#define ORIGIN (4 * (uint64_t)CAPTURE_MAX_AMOUNT)

static const struct report_capture *open_capture(const struct loader *loader)
{
	return &loader->selection->captures.items[loader->capture];
}

static bool has_history(const struct loader *loader, const struct report_window *window)
{
	return loader->selection->with_before && open_capture(loader)->before_ns &&
	       !window->baseline;
}

void before_describe(struct loader *loader, struct report_window *window)
{
	if (!has_history(loader, window))
		return;

	sqlite3_stmt *row = load_query(loader, LOOKUP_BEFORE_WINDOW);

	if (!capture_find(&loader->reader, row, window->id))
		return;
	window->before_ns = capture_amount(&loader->reader, row, 0);
	window->before_ns = MIN(window->before_ns, open_capture(loader)->before_ns);
	window->before_lost = sqlite3_column_int(row, 1);
}

/* FROM and UNTIL are times of the open capture. */
static void read_samples(struct loader *loader, const struct report_window *window, int64_t from,
			 int64_t until, struct row_visitor *visitor)
{
	enum {
		TIME,
		CPU,
		THREAD,
		WEIGHT,
		STACK
	};
	struct capture_reader *reader = &loader->reader;
	sqlite3_stmt *row = load_query(loader, LOOKUP_BEFORE_SAMPLES);

	if (!row)
		return;
	sqlite3_reset(row);
	sqlite3_bind_int64(row, 2, until);
	for (bool more = capture_find(reader, row, from); more; more = capture_next(reader, row)) {
		const struct report_sample sample = {
			.time = capture_time(reader, row, TIME),
			.weight = load_amount(loader, row, WEIGHT),
			.thread = load_thread(loader, sqlite3_column_int64(row, THREAD)),
			.stack = load_stack_under(loader, sqlite3_column_int64(row, STACK),
						  BEFORE_FRAME),
			.resource = NO_INDEX,
			.data_mapping = NO_INDEX,
			.cpu = sqlite3_column_int(row, CPU),
			.event = NO_INDEX,
		};

		if (sample.thread.comm == NO_INDEX)
			capture_damaged(reader, "a sample before a window has no thread");
		if (!reader->failure)
			visitor->before(visitor, window, &sample);
	}
}

/* The captures of one recording share a clock, and each repeats what it needs of the last one. */
static struct intervals *times_given(struct loader *loader)
{
	const struct report_capture *capture = open_capture(loader);
	const uint64_t key =
		hash_text(hash_mix(capture->rule, capture->before_started), capture->host);
	struct intervals *given = map_get(&loader->before_given, key);

	if (!given)
		map_put(&loader->before_given, key, given = xcalloc(1, sizeof(*given)));
	return given;
}

void before_visit(struct loader *loader, const struct report_window *window,
		  struct row_visitor *visitor)
{
	if (!visitor->before || !has_history(loader, window) ||
	    !is_merged(loader->selection, window))
		return;

	const uint64_t zero = ORIGIN + open_capture(loader)->started_monotonic;
	const uint64_t opened = zero + (uint64_t)window->start;
	const struct interval history = {opened - open_capture(loader)->before_ns, opened};
	struct intervals *given = times_given(loader);
	const size_t capacity = given->capacity;

	for (struct interval gap = intervals_first_gap(given, history); gap.start < gap.end;
	     gap = intervals_first_gap(given, (struct interval){gap.end, history.end}))
		read_samples(loader, window, (int64_t)(gap.start - zero), (int64_t)(gap.end - zero),
			     visitor);
	intervals_add(given, history);
	load_charge(loader, (given->capacity - capacity) * sizeof(history));
}

void before_forget(struct loader *loader)
{
	map_for_each(entry, &loader->before_given) {
		struct intervals *given = entry->value;

		loader->selection->allowance->used -= given->capacity * sizeof(*given->items);
		vec_free(given);
		free(given);
	}
	map_free(&loader->before_given);
}

void before_count_window(struct loader *loader, const struct report_window *window)
{
	struct report_before *before = &loader->selection->before;

	if (!has_history(loader, window) || !is_merged(loader->selection, window))
		return;
	before->windows++;
	before->partial += window->before_ns < open_capture(loader)->before_ns;
	before->lost += window->before_lost;
}

void before_sum_sample(struct loader *loader, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct selection *selection = loader->selection;
	struct report_before *before = &selection->before;
	struct share share = share_before(selection, window, sample);
	uint32_t index;

	before->samples++;
	before->cut_stacks += selection->stacks.items[sample->stack].cut;
	before->time_ns += share.weight;
	if (load_is_new(loader, SHARED_BEFORE_SUM,
			hash_mix(share.tag, (uint64_t)share.thread.comm << 32 | share.stack),
			before->sums.count, &index)) {
		share.thread = (struct report_thread){.comm = share.thread.comm};
		load_charge(loader, 2 * sizeof(share));
		vec_push(&before->sums, share);
	} else {
		before->sums.items[index].weight += share.weight;
		before->sums.items[index].count++;
	}
}

int before_check(const struct loader *loader, struct error *error)
{
	const struct selection *selection = loader->selection;
	const struct report_event *event =
		selection->event == NO_INDEX ? NULL : &selection->events.items[selection->event];
	const struct report_format *format = loader->request.format;

	if (selection->before.samples && event && !event->is_time &&
	    (selection->one_event || (format && format->only_stacks)))
		return error_set(error, -EINVAL,
				 "--before is CPU time, which cannot be added to %s; %s",
				 event->name,
				 selection->one_event ? "drop --event, or --before"
						      : "the text and the JSON show it apart");
	return 0;
}
