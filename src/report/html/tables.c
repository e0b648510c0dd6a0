#include "report/html/tables.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "model/label_tally.h"
#include "report/common/cause_words.h"
#include "report/html/summary.h"

/* The page's frames are the selection's functions, then its thread names, then these. */
enum made_frame {
	FRAME_UNATTRIBUTED,
	FRAME_UNSAMPLED,
	FRAME_PROBE,
	MADE_FRAME_COUNT,
};

/* A thread's name and a call path. Everything on the page that has a stack refers to one. */
struct page_trace {
	uint32_t comm;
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

static int64_t trace_number(struct page_tables *tables, struct page_trace trace)
{
	const uint64_t place = hash_mix(0, (uint64_t)trace.comm << 32 | trace.path);
	int64_t number;

	if (!find_number(&tables->trace_numbers,
			 hash_mix(place, trace.unsampled << 1 | trace.in_probe), &number) ||
	    !tables->traces.count) {
		trace.stack = NO_INDEX;
		vec_push(&tables->traces, trace);
	}
	return number;
}

int64_t page_thread_number(struct page_tables *tables, struct report_thread thread)
{
	int64_t number = -1;

	if (thread.comm != NO_INDEX &&
	    !find_number(&tables->thread_numbers, hash_bytes(0, &thread, sizeof(thread)), &number))
		vec_push(&tables->threads, thread);
	return number;
}

int64_t page_label_number(struct page_tables *tables, const char *raw)
{
	int64_t number = -1;

	if (raw && !find_number(&tables->label_numbers, hash_text(0, raw), &number))
		vec_push(&tables->labels, xstrdup(raw));
	return number;
}

int64_t page_cgroup_number(struct page_tables *tables, uint32_t resource)
{
	int64_t number = -1;

	if (resource != NO_INDEX && !find_number(&tables->cgroup_numbers, resource, &number))
		vec_push(&tables->cgroups, resource);
	return number;
}

/* Boyer and Moore's majority vote. */
static void vote_for_stack(struct page_trace *trace, uint32_t stack)
{
	if (!trace->votes)
		trace->stack = stack;
	trace->votes += trace->stack == stack ? 1 : -1;
}

int64_t page_trace_number(struct page_tables *tables, struct report_thread thread, uint32_t stack,
			  bool in_probe)
{
	const struct selection *selection = tables->selection;
	const bool is_known = stack != NO_INDEX && selection->stacks.items[stack].locations.count;
	const int64_t number = trace_number(
		tables,
		(struct page_trace){thread.comm,
				    is_known ? selection->stacks.items[stack].path : NO_INDEX,
				    .in_probe = in_probe});
	vote_for_stack(&tables->traces.items[number], stack);
	return number;
}

int64_t page_trace_of_share(struct page_tables *tables, const struct share *share)
{
	if (share->state == STATE_UNSAMPLED)
		return trace_number(tables, (struct page_trace){share->thread.comm, NO_INDEX,
								.unsampled = true});
	return page_trace_number(tables, share->thread, share->stack, share->tag == TAG_PROBE);
}

int64_t page_link_number(struct page_tables *tables, const struct report_link *link)
{
	const struct page_link made = {
		*link,
		page_thread_number(tables, link->thread),
		link->stack == NO_INDEX
			? -1
			: page_trace_number(tables, link->thread, link->stack, false),
		link->next == NO_INDEX
			? -1
			: page_link_number(tables, &tables->selection->links.items[link->next]),
	};
	const int64_t fields[] = {made.thread,	  link->stack, made.next,   link->reason,
				  link->resource, link->quota, link->cgroup};
	int64_t number;

	if (!find_number(&tables->link_numbers, hash_bytes(0, fields, sizeof(fields)), &number))
		vec_push(&tables->links, made);
	return number;
}

static void put_trace(FILE *out, const struct selection *selection, const struct page_trace *trace)
{
	const size_t first_comm = selection->functions.count;
	const size_t first_made = first_comm + selection->comms.count;

	fprintf(out, "[%zu", first_comm + trace->comm);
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
	put_separator(out, index);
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
	if (!strcmp(function->name, BEFORE_FRAME))
		return "before";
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

static void put_numbered(const struct page_tables *tables, FILE *out)
{
	const struct selection *selection = tables->selection;

	fputs(",\"traces\":[", out);
	for (size_t i = 0; i < tables->traces.count && !ferror(out); i++) {
		put_separator(out, i);
		put_trace(out, selection, &tables->traces.items[i]);
	}
	fputs("],\"places\":[", out);
	for (size_t i = 0; i < tables->traces.count && !ferror(out); i++) {
		const struct page_trace *trace = &tables->traces.items[i];
		auto_free char *place =
			trace->in_probe ? NULL : stack_in_words(selection, trace->stack);

		put_element(out, i, json_string(place ?: ""));
	}
	fputs("],\"links\":[", out);
	for (size_t i = 0; i < tables->links.count && !ferror(out); i++)
		put_element(out, i,
			    link_json(selection, tables->links.items, &tables->links.items[i]));
	fputs("],\"threads\":[", out);
	for (size_t i = 0; i < tables->threads.count && !ferror(out); i++) {
		const struct report_thread thread = tables->threads.items[i];

		put_element(out, i,
			    json_pack("{ss sI sI}", "comm", comm_of(selection, thread), "pid",
				      (json_int_t)thread.pid, "tid", (json_int_t)thread.tid));
	}
	fputs("],\"labels\":[", out);
	for (size_t i = 0; i < tables->labels.count; i++) {
		auto_free char *text = text_escape(tables->labels.items[i], NULL);

		put_element(out, i, json_string(text));
	}
	fputs("],\"cgroups\":[", out);
	for (size_t i = 0; i < tables->cgroups.count; i++)
		put_element(out, i,
			    json_string(selection->resources.items[tables->cgroups.items[i]].text));
	fputs("],\"frames\":[", out);
	put_frames(selection, out);
	fputs("]", out);
}

/* ROW is NULL for a label too light to have one. */
static json_t *group_json(const char *raw, const struct label_row *row)
{
	auto_free char *name = text_escape(raw, NULL);
	json_t *group = json_pack("{ss}", "name", name);

	if (row && row->knows_seen)
		json_object_set_new(group, "seen",
				    json_pack("{sI sI}", "count", row->seen, "p99", row->p99_ns));
	if (row)
		json_object_set_new(group, "kept",
				    json_pack("{sI sI so}", "count", row->merged, "total",
					      row->kept_ns, "times", times_json(&row->times)));
	return group;
}

/* Labels count together if they are statements of one shape. */
static void put_label_groups(const struct page_tables *tables, const struct label_rows *rows,
			     FILE *out)
{
	auto_with(map_free) struct map numbers = {0};
	json_auto_t *groups = json_array();
	int64_t number;

	vec_for_each(row, rows)
		if (row->raw && !find_number(&numbers, hash_text(0, row->raw), &number))
			json_array_append_new(groups, group_json(row->raw, row));
	fputs(",\"groupOfLabel\":[", out);
	for (size_t i = 0; i < tables->labels.count; i++) {
		auto_free char *group = label_group(tables->labels.items[i]);

		if (!find_number(&numbers, hash_text(0, group), &number))
			json_array_append_new(groups, group_json(group, NULL));
		put_separator(out, i);
		fprintf(out, "%" PRId64, number);
	}
	fputs("],\"labelGroups\":", out);
	json_dumpf(groups, out, JSON_COMPACT);
}

void page_tables_write(const struct page_tables *tables, const struct label_rows *rows, FILE *out)
{
	put_numbered(tables, out);
	put_label_groups(tables, rows, out);
}

void page_tables_free(struct page_tables *tables)
{
	vec_for_each(label, &tables->labels)
		free(*label);
	vec_free(&tables->traces);
	vec_free(&tables->links);
	vec_free(&tables->threads);
	vec_free(&tables->labels);
	vec_free(&tables->cgroups);
	map_free(&tables->cgroup_numbers);
	map_free(&tables->trace_numbers);
	map_free(&tables->link_numbers);
	map_free(&tables->thread_numbers);
	map_free(&tables->label_numbers);
}
