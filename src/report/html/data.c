#include "report/html/data.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "capture/schema.h"
#include "model/label_tally.h"
#include "report/common/baseline.h"
#include "report/common/cause_words.h"
#include "report/common/probe_overhead.h"
#include "report/common/window_causes.h"
#include "report/common/words.h"
#include "report/html/summary.h"

/* The page's frames are the selection's functions, then its thread names, then these. */
enum made_frame {
	FRAME_UNATTRIBUTED,
	FRAME_UNSAMPLED,
	FRAME_ANY_THREAD,
	FRAME_PROBE,
	MADE_FRAME_COUNT,
};

/* A thread's name and a call path. Everything on the page that has a stack refers to one. */
struct page_trace {
	uint32_t comm; /* NO_INDEX: any thread */
	uint32_t path; /* NO_INDEX: [unattributed] */
	bool unsampled;
	bool in_probe;	/* one frame stands for those of the probe */
	uint32_t stack; /* for its line: the one that most rows have, if there is such a one */
	uint64_t votes;
};

struct page_link {
	struct report_link link;
	int64_t thread;
	int64_t trace;
	int64_t next;
};

struct page_data {
	const struct selection *selection;
	FILE *out;
	struct window_causes sum;
	VEC(struct page_trace) traces;
	VEC(struct page_link) links;
	VEC(struct report_thread) threads;
	VEC(const char *) labels;
	/* From a hash of each, to its place in those. */
	struct map trace_numbers;
	struct map link_numbers;
	struct map thread_numbers;
	struct map label_numbers;
};

static void separate(FILE *out, size_t index)
{
	if (index)
		putc_unlocked(',', out);
}

/* Gives KEY the next number if it has none. Returns whether it had. */
static bool find_number(struct map *numbers, uint64_t key, int64_t *number)
{
	uint64_t known;
	const bool found = numbers_get(numbers, key, &known);

	*number = (int64_t)(found ? known : numbers->count);
	if (!found)
		numbers_put(numbers, key, *number);
	return found;
}

static int64_t trace_number(struct page_data *page, struct page_trace trace)
{
	const uint64_t place = hash_mix(0, (uint64_t)trace.comm << 32 | trace.path);
	int64_t number;

	if (!find_number(&page->trace_numbers,
			 hash_mix(place, trace.unsampled << 1 | trace.in_probe), &number) ||
	    !page->traces.count) {
		trace.stack = NO_INDEX;
		vec_push(&page->traces, trace);
	}
	return number;
}

static int64_t thread_number(struct page_data *page, struct report_thread thread)
{
	int64_t number = -1;

	if (thread.comm != NO_INDEX &&
	    !find_number(&page->thread_numbers, hash_bytes(0, &thread, sizeof(thread)), &number))
		vec_push(&page->threads, thread);
	return number;
}

static int64_t label_number(struct page_data *page, const char *raw)
{
	int64_t number = -1;

	if (raw && !find_number(&page->label_numbers, hash_text(0, raw), &number))
		vec_push(&page->labels, raw);
	return number;
}

/* Boyer and Moore's majority vote. */
static void vote_for_stack(struct page_trace *trace, uint32_t stack)
{
	if (!trace->votes)
		trace->stack = stack;
	trace->votes += trace->stack == stack ? 1 : -1;
}

/* STACK may be NO_INDEX. */
static int64_t trace_of_stack(struct page_data *page, struct report_thread thread, uint32_t stack,
			      bool in_probe)
{
	const struct selection *selection = page->selection;
	const bool is_known = stack != NO_INDEX && selection->stacks.items[stack].locations.count;
	const int64_t number = trace_number(
		page, (struct page_trace){thread.comm,
					  is_known ? selection->stacks.items[stack].path : NO_INDEX,
					  .in_probe = in_probe});
	vote_for_stack(&page->traces.items[number], stack);
	return number;
}

static int64_t trace_of_wait(struct page_data *page, const struct report_window *window,
			     uint32_t stack)
{
	return trace_of_stack(page, window->thread, stack,
			      sleeps_in_probe(page->selection, window->capture, stack));
}

/* The page divides running time itself, since the shares depend on which windows are chosen. */
static void add_slices(struct page_data *page, const struct report_window *window,
		       const struct division parts, struct tally *slices)
{
	const struct page_trace unsampled = {window->thread.comm, NO_INDEX, .unsampled = true};

	vec_for_each(share, &parts) {
		if (share->state == STATE_RUNNING)
			continue;

		const int64_t trace = share->state == STATE_UNSAMPLED
					      ? trace_number(page, unsampled)
					      : trace_of_wait(page, window, share->stack);

		tally_add(slices, trace * STATE_COUNT + share->state, share->weight);
	}
}

static void put_slices(struct page_data *page, const struct report_window *window)
{
	auto_tally struct tally slices = {0}; /* by trace and state */
	struct pg_times left = window->times;
	size_t written = 0;

	span_for_each(wait, &page->selection->waits, window->waits)
		add_slices(page, window, divide_wait(page->selection, window, wait, &left),
			   &slices);
	add_slices(page, window, divide_rest(page->selection, window, left, VIEW_STACKS), &slices);
	fputs(",\"slices\":[", page->out);
	vec_for_each(slice, &slices.entries) {
		separate(page->out, written++);
		fprintf(page->out, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
			slice->key / STATE_COUNT, slice->key % STATE_COUNT, slice->weight);
	}
	fputs("]", page->out);
}

static void put_waits(struct page_data *page, const struct report_window *window)
{
	size_t written = 0;

	fputs(",\"waits\":[", page->out);
	span_for_each(wait, &page->selection->waits, window->waits) {
		const int64_t trace = trace_of_wait(page, window, wait->stack);
		const int64_t waker_trace =
			wait->waker_stack == NO_INDEX
				? -1
				: trace_of_stack(page, wait->waker, wait->waker_stack, false);
		const int64_t waker = thread_number(page, wait->waker);
		const int64_t holder =
			only_throttled(wait) ? -1 : thread_number(page, wait->holder);

		separate(page->out, written++);
		fprintf(page->out, "[%" PRId64 ",%" PRIu64 ",%" PRIu64 ",%u",
			wait->start - window->start, wait->blocked_ns, wait->runnable_ns,
			wait->count);
		fprintf(page->out, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, trace, waker,
			waker_trace, holder);
		fprintf(page->out, ",%" PRIu64 ",%" PRId64 "]", wait->throttled_ns,
			index_or_none(wait->quota));
	}
	fputs("]", page->out);
}

static int64_t link_number(struct page_data *page, const struct report_link *link)
{
	const struct page_link made = {
		*link,
		thread_number(page, link->thread),
		link->stack == NO_INDEX ? -1
					: trace_of_stack(page, link->thread, link->stack, false),
		link->next == NO_INDEX
			? -1
			: link_number(page, &page->selection->links.items[link->next]),
	};
	const int64_t fields[] = {made.thread,	  link->stack, made.next,   link->reason,
				  link->resource, link->quota, link->cgroup};
	int64_t number;

	if (!find_number(&page->link_numbers, hash_bytes(0, fields, sizeof(fields)), &number))
		vec_push(&page->links, made);
	return number;
}

static void put_parts(struct page_data *page, const struct report_window *window)
{
	size_t written = 0;

	fputs(",\"parts\":[", page->out);
	span_for_each(part, &page->selection->parts, window->parts) {
		separate(page->out, written++);
		fprintf(page->out, "[%" PRId64 ",%" PRIu64 ",%u,%" PRId64 "]",
			part->start - window->start, part->duration_ns, part->state,
			link_number(page, &part->link));
	}
	fputs("]", page->out);
}

static void put_causes(struct page_data *page, const struct report_window *window)
{
	size_t written = 0;

	fputs(",\"causes\":[", page->out);
	if (is_merged(page->selection, window)) {
		window_causes_of_rows(&page->sum, window);
		vec_for_each(entry, &page->sum.times.entries) {
			if (entry->key >= PAGE_CAUSES)
				continue;
			separate(page->out, written++);
			fprintf(page->out, "%" PRIu64, entry->key);
		}
	}
	fputs("]", page->out);
}

static void put_samples(struct page_data *page, const struct report_window *window)
{
	int64_t time = window->start;
	size_t written = 0;

	fputs(",\"samples\":[", page->out);
	span_for_each(sample, &page->selection->samples, window->samples) {
		const bool in_probe =
			runs_in_probe(page->selection, window->capture, sample->stack);

		separate(page->out, written++);
		fprintf(page->out, "%" PRId64 ",%" PRId64 ",%" PRIu64 ",%u,%" PRId64 ",%u",
			sample->time - time,
			trace_of_stack(page, sample->thread, sample->stack, in_probe),
			sample->weight, sample->event, thread_number(page, sample->thread),
			sample->cpu);
		time = sample->time;
	}
	fputs("]", page->out);
}

static void put_window(struct page_data *page, const struct report_window *window)
{
	const struct pg_times *times = &window->times;
	auto_free char *outcome = outcome_in_words(window);
	FILE *out = page->out;

	fprintf(out, "{\"id\":%" PRId64 ",\"capture\":%u,\"thread\":%" PRId64 ",\"label\":%" PRId64,
		window->id, window->capture, thread_number(page, window->thread),
		label_number(page, window->raw_label));
	if (*outcome)
		fprintf(out, ",\"outcome\":\"%s\"", outcome);
	if (window->exclusion)
		fprintf(out, ",\"leftOut\":\"%s\"",
			window->exclusion == EXCLUDED_ABANDONED ? "abandoned" : "still open");
	fprintf(out, ",\"cpu\":%u,\"scope\":\"%s\",\"end\":\"%s\",\"lostSamples\":%s", window->cpu,
		capture_scope_name(window->scope), capture_end_name(window->end),
		window->lost_samples ? "true" : "false");
	fprintf(out, ",\"start\":%" PRId64 ",\"duration\":%" PRIu64 ",\"after\":%" PRIu64,
		window->start, window->duration_ns, window->after_ns);
	fprintf(out, ",\"times\":[%llu,%llu,%llu,%llu],\"unattributed\":%" PRId64 ",\"counts\":[",
		times->running, times->runnable, times->blocked, times->unsampled,
		trace_of_stack(page, window->thread, NO_INDEX, false));
	for (uint32_t i = 0; i < window->count_count; i++) {
		const struct report_count *count = &window->counts[i];

		separate(out, i);
		if (count->value == PG_COUNT_UNKNOWN)
			fprintf(out, "[%u,null]", count->name);
		else
			fprintf(out, "[%u,%" PRIu64 "]", count->name, count->value);
	}
	fputs("]", out);
	put_slices(page, window);
	put_waits(page, window);
	put_parts(page, window);
	put_causes(page, window);
	put_samples(page, window);
	fputs("}", out);
}

/* EVENT is NO_INDEX for wall time. */
static void put_baseline(struct page_data *page, uint32_t event)
{
	struct selection of_event = *page->selection;
	size_t written = 0;

	of_event.event = event;

	struct difference difference = difference_of(&of_event);

	fprintf(page->out, "{\"windows\":%zu,\"meanDuration\":%" PRIu64 ",\"contrasts\":[",
		difference.typical_windows, difference.typical_ns);
	vec_for_each(contrast, &difference.contrasts) {
		const struct page_trace trace = {NO_INDEX, contrast->path,
						 .in_probe = contrast->share.tag == TAG_PROBE};

		if (contrast->typical + contrast->early <= 0)
			continue;
		separate(page->out, written++);
		fprintf(page->out, "[%" PRId64 ",%.9g,%.9g]", trace_number(page, trace),
			contrast->typical, contrast->early);
	}
	fputs("]}", page->out);
	difference_free(&difference);
}

static void put_trace(FILE *out, const struct selection *selection, const struct page_trace *trace)
{
	const size_t first_comm = selection->functions.count;
	const size_t first_made = first_comm + selection->comms.count;

	fprintf(out, "[%zu",
		trace->comm == NO_INDEX ? first_made + FRAME_ANY_THREAD : first_comm + trace->comm);
	if (trace->path == NO_INDEX) {
		fprintf(out, ",%zu",
			first_made + (trace->unsampled ? FRAME_UNSAMPLED : FRAME_UNATTRIBUTED));
	} else {
		const struct report_path *path = &selection->paths.items[trace->path];

		for (uint32_t i = 0;
		     i < (trace->in_probe ? path->probe.first : path->functions.count); i++)
			fprintf(out, ",%u", path_function(selection, trace->path, i));
		if (trace->in_probe)
			fprintf(out, ",%zu", first_made + FRAME_PROBE);
	}
	fputs("]", out);
}

/* The element at INDEX of an array. It takes VALUE. */
static void put_element(FILE *out, size_t index, json_t *value)
{
	separate(out, index);
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

static json_t *frame_json(const char *name, const char *kind)
{
	return json_pack("{ss ss}", "name", name, "kind", kind);
}

static const char *kind_on_page(const struct report_function *function)
{
	if (function->kernel)
		return "kernel";
	if (function->kind == FUNCTION_RUNTIME)
		return "runtime";
	if (function->kind == FUNCTION_LIBRARY)
		return "library";
	return function->kind <= FUNCTION_SYSTEM ? "system" : "user";
}

static json_t *link_json(const struct selection *selection, const struct page_link *links,
			 const struct page_link *made)
{
	const struct report_link *link = &made->link;
	auto_free char *words = reason_in_words(selection, link);
	auto_free char *place = stack_in_words(selection, link->stack);
	const struct report_link *next = made->next < 0 ? NULL : &links[made->next].link;

	return json_pack("{sI ss ss ss ss ss sI sI}", "thread", made->thread, "reason",
			 reason_name(link->reason), "words", words, "place", place ?: "",
			 "relation", relation_in_words(link, next), "cgroup",
			 link->cgroup == NO_INDEX ? ""
						  : selection->resources.items[link->cgroup].text,
			 "trace", made->trace, "next", made->next);
}

static void put_frames(const struct selection *selection, FILE *out)
{
	static const char *const made[MADE_FRAME_COUNT] = {
		[FRAME_UNATTRIBUTED] = "[unattributed]",
		[FRAME_UNSAMPLED] = "[unsampled]",
		[FRAME_ANY_THREAD] = "[any thread]",
		[FRAME_PROBE] = "[probe overhead]",
	};
	size_t written = 0;

	vec_for_each(function, &selection->functions)
		put_element(out, written++, frame_json(function->name, kind_on_page(function)));
	vec_for_each(comm, &selection->comms)
		put_element(out, written++, frame_json(comm->text, "thread"));
	for (size_t i = 0; i < MADE_FRAME_COUNT; i++)
		put_element(out, written++,
			    frame_json(made[i], i == FRAME_PROBE ? "probe" : "unknown"));
}

/* Last, since windows and baselines add to these. */
static void put_tables(const struct page_data *page)
{
	const struct selection *selection = page->selection;
	FILE *out = page->out;

	fputs(",\"traces\":[", out);
	for (size_t i = 0; i < page->traces.count && !ferror(out); i++) {
		separate(out, i);
		put_trace(out, selection, &page->traces.items[i]);
	}
	fputs("],\"places\":[", out);
	for (size_t i = 0; i < page->traces.count && !ferror(out); i++) {
		const struct page_trace *trace = &page->traces.items[i];
		auto_free char *place =
			trace->in_probe ? NULL : stack_in_words(selection, trace->stack);

		put_element(out, i, json_string(place ?: ""));
	}
	fputs("],\"links\":[", out);
	for (size_t i = 0; i < page->links.count && !ferror(out); i++)
		put_element(out, i, link_json(selection, page->links.items, &page->links.items[i]));
	fputs("],\"threads\":[", out);
	for (size_t i = 0; i < page->threads.count && !ferror(out); i++) {
		const struct report_thread thread = page->threads.items[i];

		put_element(out, i,
			    json_pack("{ss sI sI}", "comm", comm_of(selection, thread), "pid",
				      (json_int_t)thread.pid, "tid", (json_int_t)thread.tid));
	}
	fputs("],\"labels\":[", out);
	for (size_t i = 0; i < page->labels.count; i++) {
		auto_free char *text = text_escape(page->labels.items[i], NULL);

		put_element(out, i, json_string(text));
	}
	fputs("],\"frames\":[", out);
	put_frames(selection, out);
	fputs("]", out);
}

static json_t *seen_json(const struct label_rows *rows, const char *group)
{
	vec_for_each(row, rows)
		if (row->knows_seen && row->raw && !strcmp(row->raw, group))
			return json_integer((json_int_t)row->seen);
	return json_null();
}

/* Labels count together if they are statements of one shape. */
static void put_label_groups(const struct page_data *page, const struct label_rows *rows)
{
	auto_with(map_free) struct map numbers = {0};
	json_auto_t *groups = json_array();

	fputs(",\"groupOfLabel\":[", page->out);
	for (size_t i = 0; i < page->labels.count; i++) {
		auto_free char *group = label_group(page->labels.items[i]);
		auto_free char *name = text_escape(group, NULL);
		int64_t number;

		if (!find_number(&numbers, hash_text(0, group), &number))
			json_array_append_new(groups, json_pack("{ss so}", "name", name, "seen",
								seen_json(rows, group)));
		separate(page->out, i);
		fprintf(page->out, "%" PRId64, number);
	}
	fputs("],\"labelGroups\":", page->out);
	json_dumpf(groups, page->out, JSON_COMPACT);
}

void html_data_write(const struct selection *selection, const struct label_rows *labels, FILE *out)
{
	auto_with(causes_free) struct causes causes = causes_of_profile(selection);
	struct page_data page = {.selection = selection, .out = out, .sum.causes = &causes};
	json_auto_t *summary = html_summary(&causes);

	fputs("{", out);
	json_dumpf(summary, out, JSON_COMPACT | JSON_EMBED);
	/* The rest is millions of numbers, too many to build as objects first. */
	fputs(",\"windows\":[", out);
	for (size_t i = 0; i < selection->windows.count && !ferror(out); i++) {
		separate(out, i);
		put_window(&page, &selection->windows.items[i]);
	}
	fputs("],\"baselines\":[", out);
	put_baseline(&page, NO_INDEX);
	for (uint32_t event = 0; event < selection->events.count; event++) {
		fputs(",", out);
		put_baseline(&page, event);
	}
	fputs("]", out);
	put_tables(&page);
	put_label_groups(&page, labels);
	fputs("}", out);
	vec_free(&page.traces);
	vec_free(&page.links);
	map_free(&page.link_numbers);
	window_causes_free(&page.sum);
	vec_free(&page.threads);
	vec_free(&page.labels);
	map_free(&page.trace_numbers);
	map_free(&page.thread_numbers);
	map_free(&page.label_numbers);
}
