#include "report/text/causes.h"

#include <string.h>

#include "base/text.h"
#include "report/common/baseline.h"
#include "report/common/cause_words.h"
#include "report/common/words.h"

#define SIDE_CAUSES 3
#define CAUSE_COLUMN 17
#define LIST_ENTRIES 5
/* Wrapping wastes the end of a line. */
#define WRAP_LOSS 20
/* Of a longer chain, the links before the root are only counted. */
#define LINKS_SHOWN 4
/* A cause with less than this part of the whole gets less detail, */
#define MAJOR_PART 10
/* and with less than this one no line. */
#define LEAST_PART 100

static void print_below(const struct screen *screen, size_t column, const char *lead,
			const char *text)
{
	if (text)
		screen_wrap(screen, 0, column + 2, "%*s%s%s", (int)column, "", lead, text);
}

static void print_stack(const struct screen *screen, size_t column, const struct causes *causes,
			const struct cause *cause, size_t depth, enum cause_detail detail)
{
	const size_t columns = SCREEN_COLUMNS - column;
	const bool is_root = depth + 1 == cause->chain.count;

	if (detail < DETAIL_CALLERS || (depth && !is_root))
		return;

	const struct site_in_code *site = &cause->chain.items[depth].site;
	/* From deep in the kernel, one line would not reach the program. */
	const bool is_deep =
		detail == DETAIL_CALLEES && site->focus != NO_INDEX &&
		screen->selection->functions.items[site->functions.items[site->focus]].kernel;
	auto_free char *callers = cause_callers(
		causes, cause, depth, is_deep ? 2 * columns - WRAP_LOSS : columns - strlen("< "));
	auto_free char *callees =
		detail == DETAIL_CALLEES ? cause_callees(causes, cause, depth, columns) : NULL;

	print_below(screen, column, "< ", callers);
	print_below(screen, column, "", callees);
	print_below(screen, column, "cgroup ",
		    limiting_cgroup(screen->selection, &cause->chain.items[depth].link));
}

/* One wait may have several roots, and the heaviest has shown its callers. */
static bool repeats_own_stack(const struct causes *causes, const struct cause *cause)
{
	const struct site_in_code *site = &cause->chain.items[0].site;

	for (const struct cause *other = causes->list.items; other < cause; other++) {
		const struct site_in_code *shown = &other->chain.items[0].site;

		if (cause->chain.count > 1 && site->focus != NO_INDEX &&
		    site->focus == shown->focus &&
		    !memcmp(site->functions.items, shown->functions.items,
			    (site->focus + 1) * sizeof(*site->functions.items)))
			return true;
	}
	return false;
}

void print_chain(const struct screen *screen, size_t column, const struct causes *causes,
		 const struct cause *cause, enum cause_detail detail)
{
	const size_t count = cause->chain.count;

	for (size_t depth = 1; depth < count; depth++) {
		if (depth == LINKS_SHOWN - 1 && count > LINKS_SHOWN + 1) {
			screen_wrap(screen, 0, column, "%*sthrough %zu more threads", (int)column,
				    "", count - LINKS_SHOWN);
			depth = count - 1;
		}

		auto_free char *sentence = cause_sentence(causes, cause, depth);

		fprintf(screen->out, "%*s", depth == 1 ? 0 : (int)column, "");
		screen_wrap(screen, column, column + 2, "%s", sentence);
		print_stack(screen, column, causes, cause, depth, detail);
	}
}

void print_cause(const struct screen *screen, size_t column, const struct causes *causes,
		 const struct cause *cause, enum cause_detail detail)
{
	auto_free char *title = cause_sentence(causes, cause, 0);
	const int verb = causes->of_event ? 0 : (int)strcspn(title, " :,");

	screen_style(screen, state_style(cause->state));
	fprintf(screen->out, "%.*s", verb, title);
	screen_style(screen, STYLE_PLAIN);
	screen_wrap(screen, column + verb, column + 2, "%s", title + verb);
	if (!repeats_own_stack(causes, cause))
		print_stack(screen, column, causes, cause, 0, detail);
	if (cause->chain.count > 1)
		fprintf(screen->out, "%*s", (int)column, "");
	print_chain(screen, column, causes, cause, detail);
}

static void print_amount(const struct screen *screen, uint64_t weight, uint64_t total)
{
	fprintf(screen->out, "%6s %8s  ", percentage(weight, total).text,
		weight_in_words(screen->selection, weight).text);
}

/* Many light causes may be one kind of trouble, such as reads of a thousand files. */
static void print_rest(const struct screen *screen, const struct causes *causes,
		       struct tally *reasons)
{
	auto_free char *list = xstrdup("");

	if (reasons->total <= causes->total / 50)
		return;
	tally_sort(reasons);
	for (size_t i = 0; !causes->of_event && i < reasons->entries.count && i < SIDE_CAUSES;
	     i++) {
		const struct tally_entry *entry = &reasons->entries.items[i];
		auto_free char *before = list;

		list = entry->weight < causes->total / LEAST_PART
			       ? take(before)
			       : xasprintf("%s%s %s %s", before, i ? "," : ":",
					   reason_name(entry->key),
					   percentage(entry->weight, causes->total).text);
	}
	print_amount(screen, reasons->total, causes->total);
	screen_wrap(screen, CAUSE_COLUMN, CAUSE_COLUMN + 2, "elsewhere%s", list);
}

/* Unsampled time explains nothing, so it takes none of the WANTED places. */
static void print_cause_list(const struct screen *screen, const struct causes *causes,
			     size_t wanted)
{
	auto_tally struct tally rest = {0};

	vec_for_each(cause, &causes->list) {
		const enum reason reason = cause->chain.items[0].link.reason;
		const bool is_first = cause == causes->list.items;

		if ((!wanted && reason != REASON_UNSAMPLED) ||
		    (!is_first && cause->weight < causes->total / LEAST_PART)) {
			tally_add(&rest, reason, cause->weight);
			continue;
		}
		wanted -= reason != REASON_UNSAMPLED;
		print_amount(screen, cause->weight, causes->total);
		print_cause(screen, CAUSE_COLUMN, causes, cause,
			    is_first || cause->weight >= causes->total / MAJOR_PART
				    ? DETAIL_CALLEES
				    : DETAIL_CALLERS);
	}
	print_rest(screen, causes, &rest);
}

/* The ways in which samples are summed beside their stacks. */
struct sample_views {
	struct tally comms;
	struct tally mappings;
	uint64_t samples;
};

static void view_share(struct sample_views *views, const struct share *share)
{
	if (!is_sample(share))
		return;
	views->samples += share->count;
	if (share->tag == TAG_PROBE)
		return;
	tally_add(&views->comms, share->thread.comm, share->weight);
	if (share->data_mapping != NO_INDEX)
		tally_add(&views->mappings, share->data_mapping, share->weight);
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

		if (i && entry->weight < whole / LEAST_PART)
			break;

		auto_free char *name = text_fit(name_of(screen->selection, entry->key), 32);
		auto_free char *before = list;

		list = xasprintf("%s%s %s %s", before, i ? "," : "", name,
				 percentage(entry->weight, whole).text);
	}
	if (*list)
		screen_wrap(screen, 0, 4, "  %s:%s", title, list);
}

static void print_heading(const struct screen *screen, uint64_t total, uint64_t samples)
{
	const struct selection *selection = screen->selection;
	const struct formatted amount = weight_in_words(selection, total);
	auto_free char *basis = xasprintf("(%s sample%s)", grouped(samples).text, plural(samples));

	if (selection->event != NO_INDEX)
		screen_heading(screen, "Where %s %s came from %s", amount.text,
			       selection->events.items[selection->event].name, basis);
	else if (!selection->totals.merged_timed)
		screen_heading(screen, "Where the %s of CPU time went %s", amount.text, basis);
	else
		screen_heading(screen, "Why the %s in %s went where it did %s", amount.text,
			       is_of_requests(selection) ? "slow requests" : "kept windows", basis);
}

static void print_profile(const struct screen *screen, size_t wanted)
{
	const struct selection *selection = screen->selection;
	auto_with(causes_free) struct causes causes = causes_of_profile(selection);
	struct sample_views views = {0};

	if (!causes.total)
		return;
	for (struct share_walk walk = {.selection = selection}; shares_next(&walk);)
		view_share(&views, &walk.share);
	print_heading(screen, causes.total, views.samples);
	print_cause_list(screen, &causes, wanted);
	if (!selection->totals.merged_timed ||
	    (views.comms.entries.count > 1 && views.comms.total >= causes.total / MAJOR_PART))
		print_list(screen, "Threads", &views.comms, causes.total, comm_name);
	if (selection->event != NO_INDEX)
		print_list(screen, "Data", &views.mappings, causes.total, mapping_name);
	tally_free(&views.comms);
	tally_free(&views.mappings);
}

void print_causes(const struct screen *screen)
{
	print_profile(screen, CAUSES_SHOWN);
}

static bool is_wall_clock(const struct selection *selection, uint32_t event)
{
	vec_for_each(capture, &selection->captures)
		if (capture->clock == event)
			return selection->events.items[event].is_time;
	return false;
}

void print_other_events(const struct screen *screen)
{
	/* The selection as --event would show it. After a real --event it has no other samples. */
	struct selection view = *screen->selection;

	for (view.event = 0; view.event < view.events.count; view.event++)
		if (view.event != screen->selection->event && !is_wall_clock(&view, view.event))
			print_profile(&(struct screen){&view, screen->out, screen->colour},
				      SIDE_CAUSES);
}

static void print_means(const struct screen *screen, struct causes *causes, const char *sign,
			size_t wanted)
{
	causes_settle(causes);
	for (size_t i = 0; i < causes->list.count && i < wanted; i++) {
		const struct cause *cause = &causes->list.items[i];
		auto_free char *amount = xasprintf(
			"%s%s", sign, weight_in_words(screen->selection, cause->weight).text);

		if (i && cause->weight < causes->total / LEAST_PART)
			break;
		fprintf(screen->out, "%*s  ", CAUSE_COLUMN - 2, amount);
		print_cause(screen, CAUSE_COLUMN, causes, cause, DETAIL_CALLERS);
	}
}

static void add_mean(struct causes *causes, struct share share, double mean)
{
	share.weight = mean < 0.5 ? 0 : (uint64_t)(mean + 0.5);
	if (share.weight)
		causes_add(causes, &share);
}

void print_baseline(const struct screen *screen)
{
	const bool of_event = screen->selection->event != NO_INDEX;
	auto_with(difference_free) struct difference difference = difference_of(screen->selection);
	auto_with(causes_free) struct causes extra = {.selection = screen->selection,
						      .of_event = of_event};
	auto_with(causes_free) struct causes early = {.selection = screen->selection,
						      .of_event = of_event};

	vec_for_each(contrast, &difference.contrasts) {
		add_mean(&extra, contrast->share, contrast->slow - contrast->typical);
		add_mean(&early, contrast->share, contrast->early);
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
