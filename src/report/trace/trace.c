/*
 * The Trace Event format: each window is a slice on its thread's track, with a flame chart of what
 * it did below. It is written a window at a time.
 */
#include <sys/param.h>

#include "base/text.h"
#include "capture/schema.h"
#include "report/common/cause_words.h"
#include "report/common/steps.h"
#include "report/format.h"
#include "report/load/links.h"
#include "report/load/rows.h"
#include "report/trace/glimpses.h"

/* With room to grow, and for the steps that are made of it. */
#define ROW_BYTES (2 * (sizeof(struct report_wait) + sizeof(struct window_step)))

struct trace_exporter {
	struct row_visitor rows;
	const struct selection *selection;
	struct event_writer *writer;
	bool follow;
	int64_t origin; /* nanoseconds since 1970 at tick 0 */
	struct tracks tracks;
	struct chart chart;
	struct glimpses glimpses;

	/* The selection, with the rows of the window being read as its own. */
	struct selection held;
	struct allowance allowance; /* what those may take */
	bool is_too_large;
};

static struct trace_exporter *exporter_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct trace_exporter, rows);
}

static int64_t realtime_of(const struct selection *selection, const struct report_window *window,
			   int64_t time)
{
	return (int64_t)(opened_at(selection, window) + time - window->start);
}

/* TIME is of WINDOW's capture. */
static uint64_t tick_of(const struct trace_exporter *exporter, const struct report_window *window,
			int64_t time)
{
	const int64_t realtime = realtime_of(exporter->selection, window, time);

	return realtime < exporter->origin ? 0 : ((uint64_t)realtime - exporter->origin) / TICK_NS;
}

static struct ticks ticks_of(const struct trace_exporter *exporter,
			     const struct report_window *window, int64_t start, uint64_t length)
{
	const uint64_t first = tick_of(exporter, window, start);

	return (struct ticks){first,
			      MAX(first, tick_of(exporter, window, start + (int64_t)length))};
}

static bool is_same_thread(struct report_thread a, struct report_thread b)
{
	return a.pid == b.pid && a.tid == b.tid;
}

/* Not an interrupt, or the idle task. */
static bool is_thread(struct report_thread thread)
{
	return thread.comm != NO_INDEX && thread.pid;
}

static json_t *window_arguments(const struct selection *selection,
				const struct report_window *window)
{
	const struct report_capture *capture = &selection->captures.items[window->capture];
	auto_free char *label = window->raw_label ? text_utf8(window->raw_label) : NULL;
	char started[sizeof(capture->started)];

	capture_format_time(opened_at(selection, window), started);

	json_t *args = json_pack(
		"{ss ss sI ss* ss si ss*}", "uid", uid_of(selection, window).text, "started",
		started, window->end == PG_END_ABANDONED ? "open_ns" : "duration_ns",
		(json_int_t)window->duration_ns, "label", label, "end",
		capture_end_name(window->end), "tid", (int)window->thread.tid, "cgroup",
		window->cgroup == NO_INDEX ? NULL : selection->resources.items[window->cgroup].raw);

	if (window->status)
		json_object_set_new(args, "status", json_integer(window->status));
	if (window->gave_up)
		json_object_set_new(args, "gave_up", json_true());
	if (window->lost_samples)
		json_object_set_new(args, "lost_samples", json_true());
	return args;
}

static struct track draw_window(struct trace_exporter *exporter, const struct report_window *window)
{
	static const char *const endings[EXCLUSION_COUNT] = {"", " (still open)", " (abandoned)"};
	const struct selection *selection = exporter->selection;
	const struct report_rule *rule =
		&selection->rules.items[selection->captures.items[window->capture].rule];
	struct ticks time = ticks_of(exporter, window, window->start, window->duration_ns);
	auto_free char *label = text_escape(window->raw_label ?: "", NULL);
	auto_free char *name = xasprintf(
		"%s%s", *label ? label : rule->name ?: rule->of_requests ? "request" : "window",
		endings[window->exclusion]);

	time.end += time.end == time.start;

	const struct track track =
		window->scope == PG_SCOPE_THREAD
			? track_take(&exporter->tracks, window->thread, time)
			: track_take_wide(&exporter->tracks, window->thread, time);

	put_slice(exporter->writer, track, time, "window", name,
		  window_arguments(selection, window));
	return track;
}

/* What a thread did instead of serving a window is on that thread, and so always under it. */
static void draw_step(struct trace_exporter *exporter, const struct report_window *window,
		      struct track track, const struct window_step *step)
{
	const struct ticks time = ticks_of(exporter, window, window->start + (int64_t)step->from,
					   step->to - step->from);
	const struct report_link *links = exporter->selection->links.items;
	const struct report_link own = link_of_share(&step->share);
	struct chart *chart = &exporter->chart;

	if (time.start == time.end)
		return;
	chart_begin(chart, track, time.start);
	chart_reason(chart, &own);
	chart_stack(chart, own.stack);
	for (uint32_t next = own.next;
	     next != NO_INDEX && (exporter->follow || !link_has_thread_id(next) ||
				  is_same_thread(links[next].thread, window->thread));
	     next = links[next].next) {
		chart_waits_for(chart, links[next].thread);
		chart_stack(chart, links[next].stack);
	}
	chart_end(chart, time.end);
}

/* Of a thread outside the target, or one that was not followed, only a moment is known. */
static bool tells_of_its_time(const struct report_link *waiter, const struct report_link *link)
{
	if (!is_thread(link->thread) || link->cgroup != NO_INDEX ||
	    link->reason == REASON_UNSAMPLED)
		return false;
	if (link->reason == REASON_OTHER)
		return link->stack != NO_INDEX && (link->same_process || link->next != NO_INDEX);
	return waiter->reason != REASON_PREEMPTED || link->stack != NO_INDEX;
}

/* Who ended LINK's wait, if its thread goes on as LATER, which is a link or NO_INDEX. */
static struct report_thread waker_of(const struct selection *selection,
				     const struct report_link *link, uint32_t later)
{
	if (link->next == NO_INDEX || !link_has_thread_id(link->next) || later == NO_INDEX ||
	    link->reason == REASON_PREEMPTED)
		return NO_THREAD;

	const struct report_link *then = &selection->links.items[later];
	const struct report_thread other = selection->links.items[link->next].thread;
	const bool resumes = is_same_thread(then->thread, link->thread) &&
			     (then->reason == REASON_CPU || then->reason == REASON_PREEMPTED);

	return resumes && is_thread(other) && !is_same_thread(other, link->thread) ? other
										   : NO_THREAD;
}

/* LATER is whom the window's next step waits for. */
static void glimpse_chain(struct trace_exporter *exporter, const struct report_window *window,
			  const struct window_step *step, uint32_t later)
{
	const struct selection *selection = exporter->selection;
	const struct ticks time = ticks_of(exporter, window, window->start + (int64_t)step->from,
					   step->to - step->from);

	for (struct report_link waiter = link_of_share(&step->share);
	     waiter.next != NO_INDEX && link_has_thread_id(waiter.next);) {
		const struct report_link link = selection->links.items[waiter.next];

		if (tells_of_its_time(&waiter, &link))
			glimpses_add(&exporter->glimpses,
				     (struct glimpse){.time = time,
						      .link = link,
						      .waker = waker_of(selection, &link, later)});
		later = later == NO_INDEX ? NO_INDEX : selection->links.items[later].next;
		waiter = link;
	}
}

static void glimpse_own_wait(struct trace_exporter *exporter, const struct report_window *window,
			     const struct window_step *step)
{
	if (is_thread(window->thread))
		glimpses_add(&exporter->glimpses,
			     (struct glimpse){.time = ticks_of(exporter, window,
							       window->start + (int64_t)step->from,
							       step->to - step->from),
					      .link = link_of_share(&step->share),
					      .waker = NO_THREAD});
}

static void draw_wake_up(struct trace_exporter *exporter, const struct report_window *window,
			 struct track track, const struct report_wait *wait)
{
	const struct ticks time = ticks_of(exporter, window, window->start, window->duration_ns);
	const uint64_t tick = tick_of(exporter, window, wait->start + (int64_t)wait->blocked_ns);

	if (!wait->blocked_ns || wait->count > 1 || !is_thread(wait->waker) || !tick ||
	    tick < time.start || tick > time.end || is_same_thread(wait->waker, window->thread))
		return;

	auto_free char *place = stack_in_words(exporter->selection, wait->waker_stack);

	put_wake_up(exporter->writer, track_of(&exporter->tracks, wait->waker), track, tick,
		    json_pack("{ss ss*}", "uid", uid_of(exporter->selection, window).text, "in",
			      place));
}

/* Any event but the clock stands for no time. */
static void mark_sample(struct trace_exporter *exporter, const struct report_window *window,
			struct track track, const struct report_sample *sample)
{
	const struct selection *selection = exporter->selection;
	json_t *stack = json_array();

	span_for_each(function, &selection->path_functions,
		      selection->paths.items[stack_path(selection, sample->stack)].functions)
		json_array_append_new(stack,
				      json_string(selection->functions.items[*function].name));
	put_mark(exporter->writer, track, tick_of(exporter, window, sample->time), "event",
		 selection->events.items[sample->event].name,
		 json_pack("{sI so}", "weight", (json_int_t)sample->weight, "stack", stack));
}

/* Waits that were summed have no time of their own. */
static void mark_summed_waits(struct trace_exporter *exporter, const struct report_window *window,
			      struct track track, const struct window_steps *steps)
{
	if (steps->summed_waits)
		put_mark(exporter->writer, track, tick_of(exporter, window, window->start), "wait",
			 "[brief waits]",
			 json_pack("{sI sI}", "count", (json_int_t)steps->summed_waits, "time_ns",
				   (json_int_t)steps->summed_ns));
}

static void draw_rows(struct trace_exporter *exporter, const struct report_window *window)
{
	const uint32_t clock = exporter->selection->captures.items[window->capture].clock;
	auto_with(steps_free) struct window_steps steps = steps_of(&exporter->held, window, clock);
	const bool is_wide = window->scope != PG_SCOPE_THREAD;
	struct track track = draw_window(exporter, window);

	vec_for_each(step, &steps.list)
		if (is_wide)
			glimpse_own_wait(exporter, window, step);
		else
			draw_step(exporter, window, track, step);
	chart_flush(&exporter->chart);
	mark_summed_waits(exporter, window, track, &steps);
	if (is_wide && is_thread(window->thread))
		track = track_of(&exporter->tracks, window->thread);
	vec_for_each(wait, &exporter->held.waits)
		draw_wake_up(exporter, window, track, wait);
	vec_for_each(sample, &exporter->held.samples)
		if (sample->event != clock)
			mark_sample(exporter, window, track, sample);
	for (size_t i = 0; i < steps.list.count; i++)
		glimpse_chain(exporter, window, &steps.list.items[i],
			      i + 1 < steps.list.count ? steps.list.items[i + 1].share.next
						       : NO_INDEX);
}

static bool is_wanted(struct row_visitor *visitor, const struct report_window *window)
{
	const struct trace_exporter *exporter = exporter_of(visitor);

	return !window->baseline && !exporter->is_too_large && !ferror(exporter->writer->out);
}

static bool has_room(struct trace_exporter *exporter)
{
	exporter->is_too_large |= !allowance_take(&exporter->allowance, ROW_BYTES);
	return !exporter->is_too_large;
}

static void hold_part(struct row_visitor *visitor, const struct report_window *window,
		      const struct report_part *part)
{
	(void)window;
	if (has_room(exporter_of(visitor)))
		vec_push(&exporter_of(visitor)->held.parts, *part);
}

static void hold_wait(struct row_visitor *visitor, const struct report_window *window,
		      const struct report_wait *wait)
{
	(void)window;
	if (has_room(exporter_of(visitor)))
		vec_push(&exporter_of(visitor)->held.waits, *wait);
}

static void hold_sample(struct row_visitor *visitor, const struct report_window *window,
			const struct report_sample *sample)
{
	(void)window;
	if (has_room(exporter_of(visitor)))
		vec_push(&exporter_of(visitor)->held.samples, *sample);
}

static int compare_samples(const void *left, const void *right)
{
	return order(((const struct report_sample *)left)->time,
		     ((const struct report_sample *)right)->time);
}

static int compare_waits(const void *left, const void *right)
{
	return order(((const struct report_wait *)left)->start,
		     ((const struct report_wait *)right)->start);
}

static void end_window(struct row_visitor *visitor, const struct report_window *read)
{
	struct trace_exporter *exporter = exporter_of(visitor);
	struct selection *held = &exporter->held;
	struct selection current = *exporter->selection;
	struct report_window window = *read;

	/* Reading a row may have added names to the selection. */
	current.samples = held->samples;
	current.waits = held->waits;
	current.parts = held->parts;
	*held = current;
	vec_sort(&held->samples, compare_samples);
	vec_sort(&held->waits, compare_waits);
	window.samples.count = held->samples.count;
	window.waits.count = held->waits.count;
	window.parts.count = held->parts.count;
	if (is_wanted(visitor, read))
		draw_rows(exporter, &window);
	held->samples.count = held->waits.count = held->parts.count = 0;
	exporter->allowance = *exporter->selection->allowance;
}

/* A clock's sample stands for the period that it ends. */
static void glimpse_sample(struct trace_exporter *exporter, const struct report_window *window,
			   const struct report_sample *sample, const struct share *share)
{
	glimpses_add(&exporter->glimpses,
		     (struct glimpse){.time = ticks_of(exporter, window,
						       sample->time - (int64_t)sample->weight,
						       sample->weight),
				      .link = link_of_share(share),
				      .waker = NO_THREAD,
				      .is_sample = true});
}

static void add_history(struct row_visitor *visitor, const struct report_window *window,
			const struct report_sample *sample)
{
	struct trace_exporter *exporter = exporter_of(visitor);
	const struct share share = share_before(exporter->selection, window, sample);

	glimpse_sample(exporter, window, sample, &share);
}

static void add_wide_sample(struct row_visitor *visitor, const struct report_window *window,
			    const struct report_sample *sample)
{
	struct trace_exporter *exporter = exporter_of(visitor);
	const struct share share = share_of_sample(exporter->selection, window, sample);

	if (window->scope == PG_SCOPE_THREAD || !is_wanted(visitor, window))
		return;
	if (share.measure == MEASURE_CPU_TIME)
		glimpse_sample(exporter, window, sample, &share);
	else
		mark_sample(exporter, window, track_of(&exporter->tracks, sample->thread), sample);
}

/* Readers refuse a time below 0, and a window may open before its capture begins. */
static void lower_origin(struct row_visitor *visitor, const struct report_window *window)
{
	struct trace_exporter *exporter = exporter_of(visitor);
	const struct selection *selection = exporter->selection;

	exporter->origin =
		MIN(exporter->origin,
		    realtime_of(selection, window, window->start - (int64_t)window->before_ns));
}

static int find_origin(struct trace_exporter *exporter, struct error *error)
{
	const struct selection *selection = exporter->selection;
	const struct report_range *range = &selection->filter.range;

	if (selection->captures.count)
		exporter->origin = (int64_t)earliest_capture(selection)->started_realtime;
	if (range->to && range->clock == CLOCK_REALTIME)
		exporter->origin = MAX(exporter->origin, (int64_t)range->from);
	exporter->rows = (struct row_visitor){.window = lower_origin};
	return selection_scan(selection, &exporter->rows, error);
}

static int draw_windows(struct trace_exporter *exporter, struct error *error)
{
	exporter->rows = (struct row_visitor){.part = hold_part,
					      .wait = hold_wait,
					      .sample = hold_sample,
					      .window_end = end_window,
					      .samples_by_window = true,
					      .before = add_history,
					      .wants = is_wanted};

	const int status = selection_scan(exporter->selection, &exporter->rows, error);

	if (!status && exporter->is_too_large)
		return allowance_refuse(&exporter->allowance, "one window of the trace", error);
	return status;
}

/* Wide windows share their samples, which therefore come apart from them. */
static int draw_wide_samples(struct trace_exporter *exporter, struct error *error)
{
	exporter->rows = (struct row_visitor){.sample = add_wide_sample};
	vec_for_each(capture, &exporter->selection->captures)
		if (capture->scope != PG_SCOPE_THREAD)
			return selection_scan(exporter->selection, &exporter->rows, error);
	return 0;
}

/* Sets ORIGIN to the time of day at which the trace's clock starts. */
static int draw_side(const struct report *report, struct tracks *tracks, char origin[32],
		     struct error *error)
{
	const struct selection *selection = tracks->selection;
	struct trace_exporter exporter = {
		.selection = selection,
		.writer = tracks->writer,
		.follow = report->request->follow,
		.tracks = *tracks,
		.chart = {.selection = selection, .writer = tracks->writer},
		.glimpses = {.tracks = &exporter.tracks, .chart = &exporter.chart},
		.allowance = *selection->allowance,
	};
	const int status = find_origin(&exporter, error)
				   ?: draw_windows(&exporter, error)
				      ?: draw_wide_samples(&exporter, error);

	glimpses_finish(&exporter.glimpses);
	capture_format_time(exporter.origin, origin);
	tracks->made_up = exporter.tracks.made_up;
	tracks_free(&exporter.tracks);
	chart_free(&exporter.chart);
	vec_free(&exporter.held.samples);
	vec_free(&exporter.held.waits);
	vec_free(&exporter.held.parts);
	return status;
}

/* With --compare, the other side's processes lie beside these, and both clocks start at 0. */
static int trace_write(const struct report *report, FILE *out, struct error *error)
{
	struct event_writer writer = {.out = out};
	struct tracks tracks = {.selection = report->selections, .writer = &writer};
	char origin[32];
	char base_origin[32];

	fputs("{\"traceEvents\":[", out);

	int status = draw_side(report, &tracks, origin, error);

	if (!status && report->base) {
		tracks.selection = report->base->selections;
		tracks.of_base = true;
		status = draw_side(report, &tracks, base_origin, error);
	}
	if (status)
		return status;
	fprintf(out, "],\n\"displayTimeUnit\":\"ms\",\"otherData\":{\"origin\":\"%s\"", origin);
	if (report->base)
		fprintf(out, ",\"base_origin\":\"%s\"", base_origin);
	fputs("}}\n", out);
	return 0;
}

const struct report_format trace_format = {
	.name = "trace",
	.extensions = ".trace.json .trace ",
	.help = "a timeline of each thread, for Perfetto and speedscope",
	.only_stacks = true,
	.needs_causes = true,
	.can_follow = true,
	.write = trace_write,
};
