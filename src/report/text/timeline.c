#include "report/text/timeline.h"

#include <string.h>

#include "report/common/cause_words.h"
#include "report/common/probe_overhead.h"
#include "report/common/words.h"
#include "report/text/causes.h"

#define STRIP_COLUMNS 76
/* Running time is looked at in this many steps, and like neighbours are joined. */
#define STEPS 20
/* What takes less than this part of the window gets no row, so there are few. */
#define LEAST_PART 200
#define ROW_INDENT 21
/* Stands for the function of every sample in a probe. */
#define IN_PROBE (NO_INDEX - 1)

struct timeline_row {
	enum thread_state state;
	uint64_t from;
	uint64_t to;
	const struct report_wait *wait;
	struct index_span samples;
	uint64_t function; /* the most sampled */
};

struct timeline {
	const struct selection *selection;
	const struct report_window *window;
	uint32_t event;
	VEC(struct timeline_row) rows;
	uint32_t next_sample;
	uint64_t brief_waits;
	uint64_t brief_ns;
};

static uint64_t age_of(const struct report_window *window, int64_t time)
{
	const uint64_t age = time < window->start ? 0 : (uint64_t)(time - window->start);

	return age < window->duration_ns ? age : window->duration_ns;
}

static struct timeline_row row_of_wait(const struct report_window *window,
				       const struct report_wait *wait, enum thread_state state)
{
	const int64_t woken = wait->start + (int64_t)wait->blocked_ns;
	const bool blocked = state == STATE_BLOCKED;

	return (struct timeline_row){
		.state = state,
		.from = age_of(window, blocked ? wait->start : woken),
		.to = age_of(window, blocked ? woken : woken + (int64_t)wait->runnable_ns),
		.wait = wait,
	};
}

/* The age at which the first thing is known. */
static uint64_t first_known(const struct selection *selection, const struct report_window *window)
{
	uint64_t age =
		window->scope == PG_SCOPE_THREAD ? window->times.unsampled : window->after_ns;

	span_for_each(wait, &selection->waits, window->waits)
		if (wait->count <= 1 && age_of(window, wait->start) < age)
			age = age_of(window, wait->start);
	return age < window->duration_ns ? age : window->duration_ns;
}

static void cover(double cells[STRIP_COLUMNS][STATE_COUNT], struct timeline_row row,
		  uint64_t duration_ns)
{
	const double from = (double)row.from * STRIP_COLUMNS / (double)duration_ns;
	const double to = (double)row.to * STRIP_COLUMNS / (double)duration_ns;

	for (int cell = (int)from; cell < STRIP_COLUMNS && cell < to; cell++) {
		const double part = (to < cell + 1 ? to : cell + 1) - (from > cell ? from : cell);

		cells[cell][row.state] += part;
		cells[cell][STATE_RUNNING] -= part;
	}
}

static void print_strip(const struct screen *screen, const struct report_window *window)
{
	static const char marks[STATE_COUNT] = {'#', '~', '_', '?'};
	double cells[STRIP_COLUMNS][STATE_COUNT] = {0};

	cover(cells,
	      (struct timeline_row){.state = STATE_UNSAMPLED,
				    .to = first_known(screen->selection, window)},
	      window->duration_ns);
	span_for_each(wait, &screen->selection->waits, window->waits) {
		cover(cells, row_of_wait(window, wait, STATE_BLOCKED), window->duration_ns);
		cover(cells, row_of_wait(window, wait, STATE_RUNNABLE), window->duration_ns);
	}
	fputs("  ", screen->out);
	for (int cell = 0; cell < STRIP_COLUMNS; cell++) {
		enum thread_state most = STATE_RUNNING;

		cells[cell][STATE_RUNNING] += 1;
		for (enum thread_state state = 0; state < STATE_COUNT; state++)
			if (cells[cell][state] > cells[cell][most])
				most = state;
		screen_style(screen, state_style(most));
		fputc(marks[most], screen->out);
		screen_style(screen, STYLE_PLAIN);
	}
	fputs("\n  # running   ~ runnable   _ blocked   ? unsampled\n\n", screen->out);
}

/*
 * Takes the samples up to the end of ROW. Returns whether they show a new phase: one function has
 * most of them, and the one that led BEFORE has few.
 */
static bool take_samples(struct timeline *timeline, struct timeline_row *row, uint64_t before)
{
	const struct selection *selection = timeline->selection;
	const struct index_span all = timeline->window->samples;
	auto_tally struct tally functions = {0};
	uint64_t as_before = 0;

	row->samples.first = all.first + timeline->next_sample;
	for (; timeline->next_sample < all.count; timeline->next_sample++, row->samples.count++) {
		const struct report_sample *sample =
			&selection->samples.items[all.first + timeline->next_sample];

		if (age_of(timeline->window, sample->time) > row->to)
			break;
		if (sample->event != timeline->event)
			continue;

		const uint64_t function =
			runs_in_probe(selection, timeline->window->capture, sample->stack)
				? IN_PROBE
				: leaf_function(selection, sample->stack);

		tally_add(&functions, function, 1);
		as_before += function == before;
	}

	const struct tally_entry top = tally_top(&functions);

	row->function = top.count ? top.key : NO_INDEX;
	return before != NO_INDEX && top.count * 2 > functions.total && as_before * 4 < top.count;
}

static void add_running(struct timeline *timeline, uint64_t from, uint64_t to)
{
	const uint64_t step = timeline->window->duration_ns / STEPS + 1;
	struct timeline_row open = {
		.state = STATE_RUNNING, .from = from, .to = from, .function = NO_INDEX};

	open.samples.first = timeline->window->samples.first + timeline->next_sample;
	while (open.to < to) {
		struct timeline_row next = {.state = STATE_RUNNING, .from = open.to};

		next.to = to - next.from < step + step / 2 ? to : next.from + step;
		if (take_samples(timeline, &next, open.function)) {
			vec_push(&timeline->rows, open);
			open = next;
			continue;
		}
		open.to = next.to;
		open.samples.count += next.samples.count;
		if (open.function == NO_INDEX)
			open.function = next.function;
	}
	/* Other threads' rows say nothing without samples. */
	if (open.to - open.from > timeline->window->duration_ns / LEAST_PART &&
	    (timeline->window->scope == PG_SCOPE_THREAD || open.function != NO_INDEX))
		vec_push(&timeline->rows, open);
}

static int compare_rows(const void *left, const void *right)
{
	const struct timeline_row *a = left;
	const struct timeline_row *b = right;

	return order(a->from, b->from) ?: order(b->state, a->state);
}

static void lay_out(struct timeline *timeline)
{
	const struct report_window *window = timeline->window;
	const uint64_t least = window->duration_ns / LEAST_PART + 1;
	uint64_t reached = first_known(timeline->selection, window);

	if (reached)
		vec_push(&timeline->rows,
			 (struct timeline_row){.state = STATE_UNSAMPLED, .to = reached});
	span_for_each(wait, &timeline->selection->waits, window->waits) {
		const struct timeline_row parts[] = {row_of_wait(window, wait, STATE_BLOCKED),
						     row_of_wait(window, wait, STATE_RUNNABLE)};

		if (wait->count > 1 || parts[1].to - parts[0].from < least) {
			timeline->brief_waits += wait->count;
			timeline->brief_ns += wait->blocked_ns + wait->runnable_ns;
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			if (parts[i].to - parts[i].from >= least / 2 + 1)
				vec_push(&timeline->rows, parts[i]);
		/* In a wide window other threads run on, whatever its own thread does. */
		if (window->scope == PG_SCOPE_THREAD) {
			add_running(timeline, reached, parts[0].from);
			reached = parts[1].to > reached ? parts[1].to : reached;
		}
	}
	add_running(timeline, reached, window->duration_ns);
	vec_sort(&timeline->rows, compare_rows);
}

/* The first frame of a wake-up that is not the waking itself. */
static const char *waking_function(const struct selection *selection, uint32_t stack)
{
	if (stack == NO_INDEX)
		return NULL;

	const uint32_t path = selection->stacks.items[stack].path;

	for (uint32_t i = path_depth(selection, path); i-- > 0;) {
		const struct report_function *function = function_at(selection, path, i);

		/* "[timer]" has said it all. */
		if (strstr(function->name, "hrtimer"))
			return NULL;
		if (!strstr(function->name, "wake_") && !strstr(function->name, "ttwu") &&
		    !is_boilerplate(function))
			return function->name;
	}
	return NULL;
}

/* What follows a row's state. */
static char *row_title(const struct selection *selection, const struct cause *cause)
{
	return cause->tag == TAG_PROBE ? xstrdup("in perfgate's own probes")
				       : cause_title(selection, cause, "");
}

static char *throttling_in_words(const struct selection *selection, const struct report_wait *wait)
{
	if (!wait->throttled_ns)
		return xstrdup("");

	auto_free char *quota = quota_in_words(&selection->quotas.items[wait->quota]);

	return xasprintf(", throttled for %s: %s", format_duration(wait->throttled_ns).text, quota);
}

static void print_wait(const struct screen *screen, const struct timeline_row *row, size_t column)
{
	const struct selection *selection = screen->selection;
	const bool blocked = row->state == STATE_BLOCKED;
	const struct report_thread other = blocked ? row->wait->waker : row->wait->holder;
	const uint32_t stack = blocked || !row->wait->blocked_ns ? row->wait->stack : NO_INDEX;
	const char *function = blocked ? waking_function(selection, row->wait->waker_stack) : NULL;
	auto_tally struct tally stacks = {0};
	auto_tally struct tally others = {0};
	struct cause cause = cause_of_stack(selection, stack, row->state);

	if (stack != NO_INDEX)
		tally_add(&stacks, stack, 1);
	if (other.comm != NO_INDEX && (blocked || !only_throttled(row->wait)))
		tally_add(&others, thread_key(other), 1);
	cause.stacks = stacks;
	if (blocked && sleeps_in_probe(selection, selection->windows.items[0].capture, stack))
		cause = (struct cause){.state = STATE_BLOCKED, .tag = TAG_PROBE};

	auto_free char *title = row_title(selection, &cause);
	auto_free char *who = threads_in_words(selection, &others, 1);
	auto_free char *throttle =
		blocked ? xstrdup("") : throttling_in_words(selection, row->wait);
	const char *held_by = *throttle ? "; for the rest, CPU held by " : ", CPU held by ";
	const char *by = blocked ? ", woken by " : held_by;

	screen_wrap(screen, column, ROW_INDENT, "%s%s%s%s%s%s%s", *title ? " " : "", title,
		    throttle, who ? by : "", who ?: "", who && function ? " in " : "",
		    who && function ? function : "");
	print_chains(screen, &cause, NULL, ROW_INDENT, 1);
}

static void print_running(const struct screen *screen, const struct timeline *timeline,
			  const struct timeline_row *row, size_t column)
{
	const struct selection *selection = screen->selection;
	auto_tally struct tally paths = {0};
	auto_tally struct tally threads = {0};

	span_for_each(sample, &selection->samples, row->samples) {
		if (sample->event != timeline->event)
			continue;

		const struct share share = share_of_sample(selection, timeline->window, sample);

		tally_add(&paths, share_cause_key(selection, &share), 1);
		tally_add(&threads, thread_key(sample->thread), 1);
	}

	auto_with(causes_free) struct causes causes = causes_of_paths(selection, &paths, 1);

	if (!causes.list.count) {
		fputc('\n', screen->out);
		return;
	}

	const struct cause *cause = causes.list.items;
	auto_free char *title = row_title(selection, cause);
	auto_free char *who = timeline->window->scope == PG_SCOPE_THREAD
				      ? NULL
				      : threads_in_words(selection, &threads, threads.total);

	screen_wrap(screen, column, ROW_INDENT, " %s, %s of %s sample%s%s%s", title,
		    grouped(cause->weight).text, grouped(paths.total).text, plural(paths.total),
		    who ? ", on " : "", who ?: "");
	print_chains(screen, cause, NULL, ROW_INDENT, 1);
}

void print_timeline(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_window *window = selection->windows.items;
	struct timeline timeline = {
		.selection = selection, .window = window, .event = selection->event};

	if (!window->duration_ns)
		return;
	if (timeline.event == NO_INDEX)
		timeline.event = selection->captures.items[window->capture].clock;
	if (timeline.event == NO_INDEX && window->samples.count)
		timeline.event = selection->samples.items[window->samples.first].event;
	lay_out(&timeline);
	screen_heading(screen, "Timeline");
	if (window->scope == PG_SCOPE_THREAD)
		print_strip(screen, window);
	fprintf(screen->out, "%9s %9s\n", "AT", "FOR");
	vec_for_each(row, &timeline.rows) {
		const char *state = state_name(row->state);

		fprintf(screen->out, "%9s %9s  ", format_duration(row->from).text,
			format_duration(row->to - row->from).text);
		screen_style(screen, state_style(row->state));
		fputs(state, screen->out);
		screen_style(screen, STYLE_PLAIN);
		if (row->wait)
			print_wait(screen, row, ROW_INDENT + strlen(state));
		else
			print_running(screen, &timeline, row, ROW_INDENT + strlen(state));
	}
	if (timeline.brief_waits)
		screen_wrap(screen, 0, 2, "  The other rows include %s brief wait%s, of %s in all.",
			    grouped(timeline.brief_waits).text, plural(timeline.brief_waits),
			    format_duration(timeline.brief_ns).text);
	vec_free(&timeline.rows);
}
