#include "report/text/causes.h"

#include <string.h>

#include "base/text.h"
#include "report/common/baseline.h"
#include "report/common/cause_words.h"
#include "report/common/words.h"

#define SIDE_CAUSES 3
#define CHAIN_INDENT 10
#define LIST_ENTRIES 5
/* A cause with less than this part of the whole gets a single line of callers. */
#define MAJOR_PART 0.1
/* Wrapping wastes the end of a line. */
#define WRAP_LOSS 16
#define SHORT_KERNEL_CHAIN 3

static size_t links_in(const char *chain)
{
	size_t links = 0;

	for (; chain; chain = strstr(chain + 1, " < "))
		links++;
	return links;
}

void print_chains(const struct screen *screen, const struct cause *cause,
		  const struct causes *peers, size_t indent, size_t lines)
{
	const struct selection *selection = screen->selection;
	const size_t columns = SCREEN_COLUMNS - indent - strlen("< ");
	const size_t room = columns + (lines - 1) * (columns - WRAP_LOSS);
	auto_free char *user = cause_chain(selection, cause, peers, CHAIN_USER, room);
	auto_free char *kernel =
		cause_chain(selection, cause, peers, CHAIN_KERNEL, 4 * SCREEN_COLUMNS);

	/* A short way through the kernel only repeats the name of the system call. */
	const bool kernel_tells = links_in(kernel) > SHORT_KERNEL_CHAIN || !user;
	const bool apart = kernel_tells && lines > 1 && user && text_width(user) > room / 2;
	auto_free char *first = NULL;

	if (apart)
		first = cause_chain(selection, cause, peers, CHAIN_KERNEL, columns);
	else if (kernel_tells)
		first = cause_callers(selection, cause, peers, room);
	else
		first = take(user);
	if (first)
		screen_wrap(screen, 0, indent, "%*s< %s", (int)indent, "", first);
	if (apart)
		screen_wrap(screen, 0, indent, "%*s< %s", (int)indent, "", user);
}

/* Goes on from COLUMN. */
static void print_cause(const struct screen *screen, size_t column, const struct cause *cause,
			const struct causes *causes, size_t lines)
{
	const struct selection *selection = screen->selection;
	const char *state = cause_kind(selection, cause);
	auto_free char *title = cause_title(selection, cause, state);
	auto_free char *details = cause_details(selection, cause);
	auto_free char *origin =
		cause->state == STATE_BLOCKED ? cause_origin(selection, cause, causes) : NULL;

	screen_style(screen, state_style(cause->state));
	fputs(state, screen->out);
	screen_style(screen, STYLE_PLAIN);
	screen_wrap(screen, column + strlen(state), CHAIN_INDENT, "%s%s%s%s", title + strlen(state),
		    origin ? " from " : "", origin ?: "", details);
	if (cause_cgroup(selection, cause))
		screen_wrap(screen, 0, CHAIN_INDENT, "%*scgroup %s", CHAIN_INDENT, "",
			    cause_cgroup(selection, cause));
	print_chains(screen, cause, causes, CHAIN_INDENT, lines);
}

static void print_cause_list(const struct screen *screen, const struct causes *causes)
{
	uint64_t rest = causes->total;

	vec_for_each(cause, &causes->list) {
		const bool major = cause == causes->list.items ||
				   (double)cause->weight >= MAJOR_PART * (double)causes->total;
		const int column = fprintf(screen->out, "%7s %8s  ",
					   percentage(cause->weight, causes->total).text,
					   weight_in_words(screen->selection, cause->weight).text);

		print_cause(screen, column < 0 ? 0 : column, cause, causes, major ? 2 : 1);
		rest -= cause->weight;
	}
	if (rest > causes->total / 50)
		fprintf(screen->out, "%7s %8s  elsewhere\n", percentage(rest, causes->total).text,
			weight_in_words(screen->selection, rest).text);
}

/* The ways in which samples are summed beside their stacks. */
struct sample_views {
	struct tally functions;
	struct tally comms;
	struct tally mappings;
	uint64_t samples;
};

static void view_share(const struct selection *selection, struct sample_views *views,
		       const struct share *share)
{
	if (!is_sample(share))
		return;
	views->samples += share->count;
	if (share->tag == TAG_PROBE)
		return;
	tally_add(&views->comms, share->thread.comm, share->weight);
	if (share->data_mapping != NO_INDEX)
		tally_add(&views->mappings, share->data_mapping, share->weight);
	if (share->stack != NO_INDEX)
		tally_add(&views->functions, leaf_function(selection, share->stack), share->weight);
}

static const char *function_name(const struct selection *selection, uint64_t key)
{
	return selection->functions.items[key].name;
}

static const char *comm_name(const struct selection *selection, uint64_t key)
{
	return selection->comms.items[key].text;
}

static const char *mapping_name(const struct selection *selection, uint64_t key)
{
	const char *name = selection->data_mappings.items[key];

	return strlen(name) > 32 && strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
}

static void print_list(const struct screen *screen, const char *title, struct tally *tally,
		       uint64_t whole,
		       const char *(*name_of)(const struct selection *selection, uint64_t key))
{
	auto_free char *list = xstrdup("");

	tally_sort(tally);
	for (size_t i = 0; i < tally->entries.count && i < LIST_ENTRIES; i++) {
		const struct tally_entry *entry = &tally->entries.items[i];

		if (i && entry->weight < whole / 100)
			break;

		auto_free char *name = short_name(name_of(screen->selection, entry->key), 32);
		auto_free char *before = list;

		list = xasprintf("%s%s %s %s", before, i ? "," : "", name,
				 percentage(entry->weight, whole).text);
	}
	if (*list)
		screen_wrap(screen, 0, 4, "  %s:%s", title, list);
}

static const char *which_time(const struct selection *selection)
{
	if (!selection->totals.merged_timed)
		return "of CPU time";
	if (!selection->one_window)
		return "in kept windows";
	return selection->windows.items[0].end == PG_END_ABANDONED ? "until it was abandoned"
								   : "of this window";
}

static void print_profile(const struct screen *screen, size_t wanted)
{
	const struct selection *selection = screen->selection;
	auto_with(causes_free) struct causes causes = causes_of_selection(selection, wanted);
	struct sample_views views = {0};

	if (!causes.total)
		return;
	for (struct share_walk walk = {.selection = selection}; shares_next(&walk);)
		view_share(selection, &views, &walk.share);
	if (selection->event != NO_INDEX)
		screen_heading(screen, "Where %s %s came from (%s sample%s)",
			       weight_in_words(selection, causes.total).text,
			       selection->events.items[selection->event].name,
			       grouped(views.samples).text, plural(views.samples));
	else
		screen_heading(screen, "Where the %s %s went (%s sample%s)",
			       format_duration(causes.total).text, which_time(selection),
			       grouped(views.samples).text, plural(views.samples));
	print_cause_list(screen, &causes);
	if (views.functions.total >= causes.total / 10 && views.functions.entries.count > 1)
		print_list(screen, "Hottest functions", &views.functions, causes.total,
			   function_name);
	if (!selection->totals.merged_timed || views.comms.entries.count > 1)
		print_list(screen, "Threads", &views.comms, causes.total, comm_name);
	if (selection->event != NO_INDEX)
		print_list(screen, "Data", &views.mappings, causes.total, mapping_name);
	tally_free(&views.functions);
	tally_free(&views.comms);
	tally_free(&views.mappings);
}

static bool is_wall_clock(const struct selection *selection, uint32_t event)
{
	vec_for_each(capture, &selection->captures)
		if (capture->clock == event)
			return selection->events.items[event].is_time;
	return false;
}

void print_causes(const struct screen *screen)
{
	print_profile(screen, CAUSES_SHOWN);

	/* The selection as --event would show it. After a real --event it has no other samples. */
	struct selection view = *screen->selection;

	for (view.event = 0; view.event < view.events.count; view.event++)
		if (view.event != screen->selection->event && !is_wall_clock(&view, view.event))
			print_profile(&(struct screen){&view, screen->out, screen->colour},
				      SIDE_CAUSES);
}

static void print_means(const struct screen *screen, const struct tally *paths, const char *sign,
			size_t wanted)
{
	auto_with(causes_free) struct causes causes =
		causes_of_paths(screen->selection, paths, wanted);

	vec_for_each(cause, &causes.list) {
		auto_free char *amount = xasprintf(
			"%s%s", sign, weight_in_words(screen->selection, cause->weight).text);
		const int column = fprintf(screen->out, "%16s  ", amount);

		print_cause(screen, column < 0 ? 0 : column, cause, &causes, 1);
	}
}

void print_baseline(const struct screen *screen)
{
	auto_with(difference_free) struct difference difference = difference_of(screen->selection);
	auto_tally struct tally extra = {0};
	auto_tally struct tally early = {0};

	vec_for_each(contrast, &difference.contrasts) {
		const uint64_t key =
			cause_key(contrast->path, contrast->state, contrast->tag, contrast->quota);

		if (contrast->slow - contrast->typical >= 0.5)
			tally_add(&extra, key,
				  (uint64_t)(contrast->slow - contrast->typical + 0.5));
		if (contrast->early >= 0.5)
			tally_add(&early, key, (uint64_t)(contrast->early + 0.5));
	}
	if (extra.total) {
		screen_heading(
			screen,
			"What a slow window does that a typical one does not (%s typical, mean %s)",
			grouped(difference.typical_windows).text,
			format_duration(difference.typical_ns).text);
		print_means(screen, &extra, "+", CAUSES_SHOWN);
	}
	if (early.total) {
		screen_heading(
			screen,
			"What a typical window does before --after: a hint at the unsampled part");
		print_means(screen, &early, "", SIDE_CAUSES);
	}
}
