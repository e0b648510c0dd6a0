/* Where the time, or an event, went; and how that differs from typical windows. */
#include <string.h>

#include "base/text.h"
#include "report/common/cause_words.h"
#include "report/common/notes.h"
#include "report/text/screen.h"

#define CAUSES 5
#define SIDE_CAUSES 3
#define CHAIN_INDENT 10
#define LIST_ENTRIES 5
/* A cause with less than this part of the whole gets a single line of callers. */
#define MAJOR_PART 0.1
/* Wrapping wastes the end of a line. */
#define WRAP_LOSS 16
#define SHORT_KERNEL_CHAIN 3
#define TOP_CAUSE_ROWS 50000

static size_t links_in(const char *chain)
{
	size_t links = 0;

	for (; chain; chain = strstr(chain + 1, " < "))
		links++;
	return links;
}

/* All of a cause's callers within COLUMNS, the user's first if the kernel's do not fit too. */
static char *joined_chain(const struct model *model, const struct cause *cause,
			  const struct causes *peers, size_t columns)
{
	auto_free char *user = cause_chain(model, cause, peers, CHAIN_USER, columns);
	const size_t used = user ? text_width(user) + strlen(" < ") : 0;

	if (used > columns / 2)
		return take(user);

	auto_free char *kernel = cause_chain(model, cause, peers, CHAIN_KERNEL, columns - used);

	return kernel && user ? xasprintf("%s < %s", kernel, user)
	       : kernel	      ? take(kernel)
			      : take(user);
}

void print_chains(const struct screen *screen, const struct cause *cause,
		  const struct causes *peers, size_t indent, size_t lines)
{
	const struct model *model = screen->model;
	const size_t columns = SCREEN_COLUMNS - indent - strlen("< ");
	const size_t room = columns + (lines - 1) * (columns - WRAP_LOSS);
	auto_free char *user = cause_chain(model, cause, peers, CHAIN_USER, room);
	auto_free char *kernel = cause_chain(model, cause, peers, CHAIN_KERNEL, 4 * SCREEN_COLUMNS);

	/* A short way through the kernel only repeats the name of the system call. */
	const bool kernel_tells = links_in(kernel) > SHORT_KERNEL_CHAIN || !user;
	const bool apart = kernel_tells && lines > 1 && user && text_width(user) > room / 2;
	auto_free char *first = apart ? cause_chain(model, cause, peers, CHAIN_KERNEL, columns)
				: kernel_tells ? joined_chain(model, cause, peers, room)
					       : take(user);

	if (first)
		screen_wrap(screen, 0, indent, "%*s< %s", (int)indent, "", first);
	if (apart)
		screen_wrap(screen, 0, indent, "%*s< %s", (int)indent, "", user);
}

static const char *unsampled_reason(const struct model *model)
{
	vec_for_each(capture, &model->captures)
		if (capture->after_ns)
			return ": before --after (--after 0 samples it too)";
	return ": before sampling had started";
}

/* What follows a cause's title. */
static char *cause_details(const struct model *model, const struct cause *cause)
{
	auto_free char *others = threads_in_words(model, &cause->others, cause->weight);

	if (cause->state == STATE_UNSAMPLED)
		return xstrdup(unsampled_reason(model));
	if (!others)
		return xstrdup("");
	if (cause->state == STATE_BLOCKED)
		return xasprintf(", woken by %s", others);
	return strcmp(others, "[idle]") ? xasprintf(", CPU held by %s", others)
					: xstrdup(", while an idle CPU woke up");
}

/* Goes on from COLUMN. */
static void print_cause(const struct screen *screen, size_t column, const struct cause *cause,
			const struct causes *causes, size_t lines)
{
	const struct model *model = screen->model;
	const char *state = cause_kind(model, cause);
	auto_free char *title = cause_title(model, cause, state);
	auto_free char *details = cause_details(model, cause);
	auto_free char *origin =
		cause->state == STATE_BLOCKED ? cause_origin(model, cause, causes) : NULL;

	screen_ink(screen, state_ink(cause->state));
	fputs(state, screen->out);
	screen_ink(screen, INK_PLAIN);
	screen_wrap(screen, column + strlen(state), CHAIN_INDENT, "%s%s%s%s", title + strlen(state),
		    origin ? " from " : "", origin ?: "", details);
	if (cause_cgroup(model, cause))
		screen_wrap(screen, 0, CHAIN_INDENT, "%*scgroup %s", CHAIN_INDENT, "",
			    cause_cgroup(model, cause));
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
					   weight_in_words(screen->model, cause->weight).text);

		print_cause(screen, column < 0 ? 0 : column, cause, causes, major ? 2 : 1);
		rest -= cause->weight;
	}
	if (rest > causes->total / 50)
		fprintf(screen->out, "%7s %8s  elsewhere\n", percentage(rest, causes->total).text,
			weight_in_words(screen->model, rest).text);
}

/* The ways in which samples are summed beside their stacks. */
struct views {
	struct share_visitor visitor;
	const struct model *model;
	struct tally functions;
	struct tally comms;
	struct tally mappings;
	uint64_t samples;
};

static void view_share(struct share_visitor *visitor, const struct share *share)
{
	struct views *views = container_of(visitor, struct views, visitor);
	const struct model *model = views->model;

	if (!is_sample(share))
		return;
	views->samples += share->count;
	if (share->reason == REASON_PROBE)
		return;
	tally_add(&views->comms, share->thread.comm, share->weight);
	if (share->data_mapping != MODEL_NONE)
		tally_add(&views->mappings, share->data_mapping, share->weight);
	if (share->stack != MODEL_NONE)
		tally_add(&views->functions, leaf_function(model, share->stack), share->weight);
}

static const char *function_name(const struct model *model, uint64_t key)
{
	return model->functions.items[key].name;
}

static const char *comm_name(const struct model *model, uint64_t key)
{
	return model->comms.items[key].text;
}

static const char *mapping_name(const struct model *model, uint64_t key)
{
	const char *name = model->data_mappings.items[key];

	return strlen(name) > 32 && strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
}

static void print_list(const struct screen *screen, const char *title, struct tally *tally,
		       uint64_t whole,
		       const char *(*name_of)(const struct model *model, uint64_t key))
{
	auto_free char *list = xstrdup("");

	tally_sort(tally);
	for (size_t i = 0; i < tally->entries.count && i < LIST_ENTRIES; i++) {
		const struct tally_entry *entry = &tally->entries.items[i];

		if (i && entry->weight < whole / 100)
			break;

		auto_free char *name = short_name(name_of(screen->model, entry->key), 32);
		auto_free char *before = list;

		list = xasprintf("%s%s %s %s", before, i ? "," : "", name,
				 percentage(entry->weight, whole).text);
	}
	if (*list)
		screen_wrap(screen, 0, 4, "  %s:%s", title, list);
}

static void print_profile(const struct screen *screen, size_t wanted)
{
	const struct model *model = screen->model;
	auto_with(causes_free) struct causes causes = causes_of_model(model, wanted);
	struct views views = {.visitor.visit = view_share, .model = model};
	const bool wide = !model->totals.merged_timed;
	const bool abandoned = model->one_window && model->windows.items[0].end == PG_END_ABANDONED;

	if (!causes.total)
		return;
	shares_walk(model, POPULATION_MERGED, &views.visitor);
	if (model->event != MODEL_NONE)
		screen_heading(screen, "Where %s %s came from (%s sample%s)",
			       weight_in_words(model, causes.total).text,
			       model->events.items[model->event].name, grouped(views.samples).text,
			       plural(views.samples));
	else
		screen_heading(screen, "Where the %s %s went (%s sample%s)",
			       format_duration(causes.total).text,
			       wide		   ? "of CPU time"
			       : abandoned	   ? "until it was abandoned"
			       : model->one_window ? "of this window"
						   : "in kept windows",
			       grouped(views.samples).text, plural(views.samples));
	print_cause_list(screen, &causes);
	if (views.functions.total >= causes.total / 10 && views.functions.entries.count > 1)
		print_list(screen, "Hottest functions", &views.functions, causes.total,
			   function_name);
	if (wide || views.comms.entries.count > 1)
		print_list(screen, "Threads", &views.comms, causes.total, comm_name);
	if (model->event != MODEL_NONE)
		print_list(screen, "Data", &views.mappings, causes.total, mapping_name);
	tally_free(&views.functions);
	tally_free(&views.comms);
	tally_free(&views.mappings);
}

static bool is_wall_clock(const struct model *model, uint32_t event)
{
	vec_for_each(capture, &model->captures)
		if (capture->clock == event)
			return model->events.items[event].is_time;
	return false;
}

void print_causes(const struct screen *screen)
{
	print_profile(screen, CAUSES);

	/* The model as --event would show it. After a real --event it has no other samples. */
	struct model view = *screen->model;

	for (view.event = 0; view.event < view.events.count; view.event++)
		if (view.event != screen->model->event && !is_wall_clock(&view, view.event))
			print_profile(
				&(struct screen){&view, screen->rule, screen->out, screen->colour},
				SIDE_CAUSES);
}

static void print_means(const struct screen *screen, const struct tally *paths, const char *sign,
			size_t wanted)
{
	auto_with(causes_free) struct causes causes = causes_of_paths(screen->model, paths, wanted);

	vec_for_each(cause, &causes.list) {
		auto_free char *amount =
			xasprintf("%s%s", sign, weight_in_words(screen->model, cause->weight).text);
		const int column = fprintf(screen->out, "%16s  ", amount);

		print_cause(screen, column < 0 ? 0 : column, cause, &causes, 1);
	}
}

void print_baseline(const struct screen *screen)
{
	auto_with(difference_free) struct difference difference = difference_of(screen->model);
	auto_tally struct tally extra = {0};
	auto_tally struct tally early = {0};

	vec_for_each(contrast, &difference.contrasts) {
		const uint64_t key = cause_key(contrast->path, contrast->state, contrast->reason,
					       contrast->quota);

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
		print_means(screen, &extra, "+", CAUSES);
	}
	if (early.total) {
		screen_heading(
			screen,
			"What a typical window does before --after: a hint at the unsampled part");
		print_means(screen, &early, "", SIDE_CAUSES);
	}
}

static char *top_cause_in_words(const struct model *model)
{
	auto_with(causes_free) struct causes causes = causes_of_model(model, CAUSES);
	const uint64_t kept = model->counters.value[COUNTER_WINDOWS_KEPT];
	const struct cause *top = NULL;

	vec_for_each(cause, &causes.list)
		if (!top && cause->state != STATE_UNSAMPLED)
			top = cause;
	if (!model->totals.kept)
		return xstrdup("none, since no window was kept");
	if (!top && model->totals.merged_samples)
		return xstrdup("none stands out; nearly all of the time was unsampled");
	if (!top) {
		auto_free char *reason = why_no_samples(model);

		return xasprintf("none: %s", reason);
	}

	auto_free char *title = cause_title(model, top, cause_kind(model, top));
	auto_free char *details = cause_details(model, top);
	auto_free char *part =
		kept > model->totals.kept
			? xasprintf(" in the last %s windows", grouped(model->totals.kept).text)
			: xstrdup("");
	auto_free char *chain = joined_chain(model, top, &causes, SCREEN_COLUMNS - 4);

	return xasprintf("%s of %s%s: %s%s%s%s", percentage(top->weight, causes.total).text,
			 model->event == MODEL_NONE ? "the time"
						    : model->events.items[model->event].name,
			 part, title, details, chain ? "\n  < " : "", chain ?: "");
}

int report_top_cause(const char *path, char **text, struct error *error)
{
	const struct report_request request = {
		.paths = &path, .path_count = 1, .latest_rows = TOP_CAUSE_ROWS};
	struct allowance allowance = {0};
	auto_with(model_free) struct model model;
	const int status = model_load(&request, &allowance, &model, error);

	*text = NULL;
	if (status)
		return status;

	auto_with(notes_free) struct notes notes = notes_of(&model);

	for (uint32_t event = model.events.count;
	     model.captures.items[0].clock == MODEL_NONE && event-- > 0;)
		if (model.events.items[event].samples)
			model.event = event;
	if (model.totals.kept)
		*text = top_cause_in_words(&model);
	vec_for_each(note, &notes.list) {
		if (note->gravity != NOTE_CAUTION || note->record_says_it)
			continue;

		auto_free char *before = *text ?: top_cause_in_words(&model);

		*text = xasprintf("%s\n  %s %s", before, note_lead(note->gravity), note->text);
	}
	return 0;
}
