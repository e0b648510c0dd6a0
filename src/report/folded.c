/* One line for each stack: "comm;root;...;leaf WEIGHT". */
#include "base/text.h"
#include "report/common/shares.h"
#include "report/format.h"

/* All the weight of one thread name, path, state and tag. */
struct folded_line {
	uint32_t comm;
	uint32_t path; /* NO_INDEX: [unattributed], or [unsampled] in that state */
	enum thread_state state;
	enum share_tag tag;
	uint32_t next; /* with --follow: the link that it waited for; else NO_INDEX */
	uint64_t weight;
};

static uint64_t key_of(const struct folded_line *line)
{
	return ((uint64_t)line->comm * STATE_COUNT + line->state) << 32 | line->path;
}

static int compare_lines(const void *left, const void *right)
{
	const struct folded_line *a = left;
	const struct folded_line *b = right;

	return order(b->weight, a->weight) ?: order(key_of(a), key_of(b)) ?: order(a->tag, b->tag) ?: order(a->next, b->next);
}

/* The selection's text is safe but for the separator. */
static void put_name(const char *name, FILE *out)
{
	auto_free char *safe = text_escape(name, ";");

	fputs(safe, out);
}

static void put_path(const struct selection *selection, uint32_t path, FILE *out)
{
	span_for_each(index, &selection->path_functions, selection->paths.items[path].functions) {
		const struct report_function *function = &selection->functions.items[*index];

		fputc(';', out);
		put_name(function->name, out);
		if (function->kernel)
			fputs("_[k]", out);
	}
}

static void put_chain(const struct selection *selection, uint32_t next, FILE *out)
{
	for (; next != NO_INDEX; next = selection->links.items[next].next) {
		const struct report_link *link = &selection->links.items[next];
		auto_free char *frame = waits_for_frame(comm_of(selection, link->thread));

		fputc(';', out);
		put_name(frame, out);
		if (link->stack != NO_INDEX)
			put_path(selection, stack_path(selection, link->stack), out);
	}
}

/* Equal for chains that fold to the same frames. */
static uint64_t hash_of_chain(const struct selection *selection, uint32_t next)
{
	uint64_t hash = 0;

	for (; next != NO_INDEX; next = selection->links.items[next].next) {
		const struct report_link *link = &selection->links.items[next];

		hash = hash_mix(hash + 1, (uint64_t)link->thread.comm << 32 |
						  stack_path(selection, link->stack));
	}
	return hash;
}

static void put_line(const struct selection *selection, const struct folded_line *line, FILE *out)
{
	put_name(selection->comms.items[line->comm].text, out);
	if (line->path != NO_INDEX) {
		put_path(selection, line->path, out);
	} else if (line->state != STATE_UNSAMPLED) {
		fputs(";[unattributed]", out);
	}
	if (line->tag != TAG_NONE)
		fprintf(out, ";%s", tag_frame(line->tag));
	if (line->state != STATE_RUNNING)
		fprintf(out, ";[%s]", state_name(line->state));
	put_chain(selection, line->next, out);
	fprintf(out, " %lu\n", line->weight);
}

struct folded_lines {
	VEC(struct folded_line) list;
	struct map indexes;
};

static void add_share(struct folded_lines *lines, const struct selection *selection,
		      const struct share *share)
{
	const struct folded_line line = {share->thread.comm, stack_path(selection, share->stack),
					 share->state,	     share->tag,
					 share->next,	     0};
	const uint64_t key =
		hash_mix(hash_mix(hash_of_chain(selection, line.next), key_of(&line)), line.tag);
	uint64_t index;

	if (!lines->list.count || !numbers_get(&lines->indexes, key, &index)) {
		index = lines->list.count;
		numbers_put(&lines->indexes, key, index);
		vec_push(&lines->list, line);
	}
	lines->list.items[index].weight += share->weight;
}

static int folded_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	struct folded_lines lines = {0};

	(void)error;
	for (struct share_walk walk = {.selection = selection, .on_path = true};
	     shares_next(&walk);)
		add_share(&lines, selection, &walk.share);
	vec_for_each(share, &selection->before.sums)
		add_share(&lines, selection, share);
	map_free(&lines.indexes);
	vec_sort(&lines.list, compare_lines);
	for (size_t i = 0; i < lines.list.count && !ferror(out); i++)
		put_line(selection, &lines.list.items[i], out);
	vec_free(&lines.list);
	return 0;
}

const struct report_format folded_format = {
	.name = "folded",
	.extensions = ".folded .collapsed ",
	.help = "one line for each stack, for flame graph tools",
	.only_stacks = true,
	.can_follow = true,
	.write = folded_write,
};
