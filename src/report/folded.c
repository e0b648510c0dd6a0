/* One line for each stack: "comm;root;...;leaf WEIGHT", or with --compare, "... BEFORE AFTER". */
#include "base/text.h"
#include "report/common/shares.h"
#include "report/common/tally.h"
#include "report/compare/compare.h"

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

static void put_frames(const struct selection *selection, const struct folded_line *line, FILE *out)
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

static void lines_free(struct folded_lines *lines)
{
	vec_free(&lines->list);
	map_free(&lines->indexes);
}

static struct folded_lines lines_of(const struct selection *selection)
{
	struct folded_lines lines = {0};

	for (struct share_walk walk = {.selection = selection, .on_path = true};
	     shares_next(&walk);)
		add_share(&lines, selection, &walk.share);
	vec_for_each(share, &selection->before.sums)
		add_share(&lines, selection, share);
	map_free(&lines.indexes);
	vec_sort(&lines.list, compare_lines);
	return lines;
}

/* Two selections have only their texts in common. */
static uint64_t hash_of_frames(const struct selection *selection, const struct folded_line *line)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	put_frames(selection, line, out);
	fclose(out);
	return hash_text(0, text);
}

/* As difffolded.pl writes it, for flamegraph.pl: each stack of either side, once. */
static void put_differences(const struct report *report, FILE *out)
{
	const struct selection *sides[] = {report->selections, report->base->selections};
	struct folded_lines lines[] = {lines_of(sides[0]), lines_of(sides[1])};
	struct tally weights[ARRAY_SIZE(sides)] = {0};
	auto_with(map_free) struct map written = {0};
	const double scale = base_scale(report);

	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		vec_for_each(line, &lines[side].list)
			tally_add(&weights[side], hash_of_frames(sides[side], line), line->weight);
	for (size_t side = 0; side < ARRAY_SIZE(sides); side++) {
		vec_for_each(line, &lines[side].list) {
			const uint64_t key = hash_of_frames(sides[side], line);

			if (map_get(&written, key) || ferror(out))
				continue;
			map_put(&written, key, line);
			put_frames(sides[side], line, out);
			fprintf(out, " %.0f %lu\n", scale * (double)tally_weight(&weights[1], key),
				tally_weight(&weights[0], key));
		}
	}
	for (size_t side = 0; side < ARRAY_SIZE(sides); side++) {
		lines_free(&lines[side]);
		tally_free(&weights[side]);
	}
}

static int folded_write(const struct report *report, FILE *out, struct error *error)
{
	(void)error;
	if (report->base) {
		put_differences(report, out);
		return 0;
	}

	auto_with(lines_free) struct folded_lines lines = lines_of(report->selections);

	for (size_t i = 0; i < lines.list.count && !ferror(out); i++) {
		put_frames(report->selections, &lines.list.items[i], out);
		fprintf(out, " %lu\n", lines.list.items[i].weight);
	}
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
