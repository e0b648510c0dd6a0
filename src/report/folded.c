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

	return order(b->weight, a->weight) ?: order(key_of(a), key_of(b)) ?: order(a->tag, b->tag);
}

/* The selection's text is safe but for the separator. */
static void put_name(const char *name, FILE *out)
{
	auto_free char *safe = text_escape(name, ";");

	fputs(safe, out);
}

static void put_line(const struct selection *selection, const struct folded_line *line, FILE *out)
{
	put_name(selection->comms.items[line->comm].text, out);
	if (line->path != NO_INDEX) {
		span_for_each(index, &selection->path_functions,
			      selection->paths.items[line->path].functions) {
			const struct report_function *function =
				&selection->functions.items[*index];

			fputc(';', out);
			put_name(function->name, out);
			if (function->kernel)
				fputs("_[k]", out);
		}
	} else if (line->state != STATE_UNSAMPLED) {
		fputs(";[unattributed]", out);
	}
	if (line->tag != TAG_NONE)
		fprintf(out, ";%s", tag_frame(line->tag));
	if (line->state != STATE_RUNNING)
		fprintf(out, ";[%s]", state_name(line->state));
	fprintf(out, " %lu\n", line->weight);
}

static int folded_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	VEC(struct folded_line) lines = {0};
	struct map indexes = {0};

	(void)error;
	for (struct share_walk walk = {.selection = selection}; shares_next(&walk);) {
		const struct share *share = &walk.share;
		const struct folded_line line = {share->thread.comm,
						 stack_path(selection, share->stack), share->state,
						 share->tag, 0};
		const uint64_t key = hash_mix(hash_mix(0, key_of(&line)), line.tag);
		uint64_t index;

		if (!lines.count || !numbers_get(&indexes, key, &index)) {
			index = lines.count;
			numbers_put(&indexes, key, index);
			vec_push(&lines, line);
		}
		lines.items[index].weight += share->weight;
	}
	map_free(&indexes);
	vec_sort(&lines, compare_lines);
	for (size_t i = 0; i < lines.count && !ferror(out); i++)
		put_line(selection, &lines.items[i], out);
	vec_free(&lines);
	return 0;
}

const struct report_format folded_format = {
	.name = "folded",
	.extensions = ".folded .collapsed ",
	.help = "one line for each stack, for flame graph tools",
	.only_stacks = true,
	.write = folded_write,
};
