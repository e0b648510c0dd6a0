#include "report/common/cause_words.h"

#include <string.h>

#include "base/text.h"
#include "report/common/words.h"

#define NAME_COLUMNS 40
#define FILE_COLUMNS 28
#define SEPARATOR " < "
#define GAP "..."
/* One thread, or one name, stands for all from this percentage up. */
#define NEARLY_ALL 90
#define HOTTEST_SHOWN 3

/* Without parameters and template arguments. */
static char *bare_name(const char *name)
{
	char *bare = xstrdup(name);
	size_t used = 0;
	int nesting = 0;

	for (const char *at = name; *at; at++) {
		/* A bracket that opens a word is a name: Rust's "<T as Trait>::f", Go's "a.(*T).f".
		 */
		const bool opens =
			strchr("<(", *at) && (nesting || (at > name && !strchr(" :.", at[-1])));

		nesting += opens;
		if (!nesting)
			bare[used++] = *at;
		nesting -= nesting && strchr(">)", *at);
	}
	bare[used] = '\0';
	return bare;
}

char *short_name(const char *name, size_t columns)
{
	if (strlen(name) <= NAME_COLUMNS / 2 || strstr(name, "operator") || strstr(name, "+0x"))
		return text_fit(name, columns);

	static const char *const separators[] = {"::", "/", "."};
	auto_free char *bare =
		strstr(name, "::") || strchr(name, '(') ? bare_name(name) : xstrdup(name);
	const char *tail = bare;

	/* The end of a qualified name says the most, but what follows its last dot may be "cold".
	 */
	for (size_t i = 0; i < ARRAY_SIZE(separators); i++) {
		const char *next;

		while (text_width(tail) > columns && (next = strstr(tail, separators[i])) &&
		       (*next != '.' || next != strrchr(tail, '.')))
			tail = next + strlen(separators[i]);
	}
	return text_fit(tail, columns);
}

static const struct {
	const char *plain;
	const char *before_resource;
	const char *relation;
} phrases[REASON_COUNT] = {
	[REASON_OTHER] = {"waiting", "waiting on", NULL},
	[REASON_CPU] = {"running", NULL, NULL},
	[REASON_PREEMPTED] = {"waiting for a CPU", NULL, "CPU held by"},
	[REASON_THROTTLED] = {"throttled", NULL, NULL},
	[REASON_LOCK] = {"waiting for a lock", "waiting for a lock on", "held by"},
	[REASON_PEER] = {"waiting for a peer", "waiting for", "answered by"},
	[REASON_CLIENT] = {"waiting for a client", "waiting for a client of", NULL},
	[REASON_QUEUE] = {"queued, not yet served", "queued on", "behind"},
	[REASON_DISK] = {"waiting for the disk", "waiting for disk I/O on", NULL},
	[REASON_MEMORY] = {"reclaiming memory", "reclaiming memory at the limit of", NULL},
	[REASON_SLEEP] = {"sleeping", NULL, NULL},
	[REASON_PIPE] = {"waiting for a pipe", "waiting for the pipe", "at its other end:"},
	[REASON_CHILD] = {"waiting for a child", NULL, "which is"},
	[REASON_GC] = {"paused for the garbage collector", NULL, "run by"},
	[REASON_GIL] = {"waiting for the GIL", NULL, "held by"},
	[REASON_STOPPED] = {"stopped by a signal, or frozen", NULL, NULL},
	[REASON_PROBE] = {"probe overhead: perfgate's own, not the program's", NULL, NULL},
	[REASON_UNSAMPLED] = {"unsampled", NULL, NULL},
};

char *reason_in_words(const struct selection *selection, const struct report_link *link)
{
	if (link->reason == REASON_THROTTLED) {
		auto_free char *quota = quota_in_words(&selection->quotas.items[link->quota]);

		return xasprintf("%s: %s", phrases[link->reason].plain, quota);
	}
	if (link->resource == NO_INDEX || !phrases[link->reason].before_resource)
		return xstrdup(phrases[link->reason].plain);

	const char *resource = selection->resources.items[link->resource].text;

	return xasprintf("%s %s", phrases[link->reason].before_resource,
			 link->reason == REASON_MEMORY ? cgroup_name(resource) : resource);
}

const char *relation_in_words(const struct report_link *waiter, const struct report_link *next)
{
	/* No thread slept: its own ran something that may be another request's. */
	if (waiter->reason == REASON_OTHER && waiter->stack == NO_INDEX && next &&
	    next->same_process && next->thread.comm == waiter->thread.comm)
		return "meanwhile";
	return phrases[waiter->reason].relation ?: "woken by";
}

const char *limiting_cgroup(const struct selection *selection, const struct report_link *link)
{
	const bool is_limit = link->reason == REASON_THROTTLED || link->reason == REASON_MEMORY;
	const char *path = is_limit && link->resource != NO_INDEX
				   ? selection->resources.items[link->resource].text
				   : NULL;

	return path && strchr(path, '/') != strrchr(path, '/') ? path : NULL;
}

static const struct report_function *function_in(const struct selection *selection,
						 const struct site_in_code *site, uint32_t index)
{
	return &selection->functions.items[site->functions.items[index]];
}

/* The site of another cause that the reader sees beside CAUSE, at the like place; or NULL. */
static const struct site_in_code *peer_site(const struct causes *causes, size_t index,
					    const struct cause *cause, size_t depth)
{
	const struct cause *peer = &causes->list.items[index];
	const struct activity *activity = &peer->chain.items[depth ? peer->chain.count - 1 : 0];

	return peer == cause || activity->site.focus == NO_INDEX ||
			       activity->link.reason != cause->chain.items[depth].link.reason
		       ? NULL
		       : &activity->site;
}

/* How many functions two sites share, from the focus outwards. */
static uint32_t shared_ending(const struct site_in_code *a, const struct site_in_code *b)
{
	uint32_t count = 0;

	while (count <= a->focus && count <= b->focus &&
	       a->functions.items[a->focus - count] == b->functions.items[b->focus - count])
		count++;
	return count;
}

/* The index of the caller that sets a site apart from those in the same function, or NO_INDEX. */
static uint32_t origin_of(const struct causes *causes, const struct cause *cause, size_t depth)
{
	const struct site_in_code *site = &cause->chain.items[depth].site;
	uint32_t shared = 0;

	for (size_t i = 0; i < causes->list.count && i <= CAUSES_SHOWN; i++) {
		const struct site_in_code *peer = peer_site(causes, i, cause, depth);
		const uint32_t ending = peer ? shared_ending(site, peer) : 0;

		if (ending > shared && ending <= site->focus)
			shared = ending;
	}
	for (uint32_t index = site->focus + 1 - shared; shared && index-- > 0;)
		if (function_in(causes->selection, site, index)->kind >= FUNCTION_NATIVE)
			return index;
	return NO_INDEX;
}

static char *focus_in_words(const struct selection *selection, const struct site_in_code *site)
{
	auto_free char *name =
		short_name(function_in(selection, site, site->focus)->name, NAME_COLUMNS);

	if (!site->file)
		return take(name);

	const char *slash = strrchr(site->file, '/');
	auto_free char *file = text_fit(slash ? slash + 1 : site->file, FILE_COLUMNS);

	return xasprintf("%s (%s:%u)", name, file, site->line);
}

char *stack_in_words(const struct selection *selection, uint32_t stack)
{
	auto_with(calls_free) struct calls calls = {.selection = selection};

	calls_add(&calls, stack, 1);

	struct site_in_code site = calls_heaviest_site(&calls);
	char *words = site.focus == NO_INDEX ? NULL : focus_in_words(selection, &site);

	vec_free(&site.functions);
	return words;
}

/* A thread loses the CPU wherever it is, so a caller that those places share says nothing. */
static bool is_scattered(const struct activity *activity)
{
	return activity->link.reason == REASON_PREEMPTED && activity->site.spread;
}

/* " in f (a.c:4) from g", or "". */
static char *place_in_words(const struct causes *causes, const struct cause *cause, size_t depth)
{
	const struct activity *activity = &cause->chain.items[depth];
	const struct site_in_code *site = &activity->site;
	const enum reason reason = activity->link.reason;

	if (reason == REASON_THROTTLED || reason == REASON_PROBE || reason == REASON_UNSAMPLED ||
	    is_scattered(activity))
		return xstrdup("");
	if (site->focus == NO_INDEX && activity->has_stacks)
		return xstrdup(reason == REASON_CPU ? " in various functions" : "");
	if (site->focus == NO_INDEX)
		return xstrdup(!depth && (reason == REASON_CPU || reason == REASON_OTHER)
				       ? " [unattributed]"
				       : "");

	const uint32_t origin = origin_of(causes, cause, depth);
	auto_free char *focus = focus_in_words(causes->selection, site);
	auto_free char *caller =
		origin == NO_INDEX ? NULL
				   : short_name(function_in(causes->selection, site, origin)->name,
						NAME_COLUMNS);

	return xasprintf(" %s %s%s%s", site->spread ? "under" : "in", focus, caller ? " from " : "",
			 caller ?: "");
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

/* Whether so many of its threads have other names that what one of them did says little. */
static bool is_mixed(const struct activity *activity)
{
	uint64_t named = 0;

	vec_for_each(entry, &activity->threads.entries)
		named += (uint32_t)entry->key == activity->link.thread.comm ? entry->weight : 0;
	return percent_of(named, activity->threads.total) < NEARLY_ALL;
}

/* "a 60%, b 30% and others". */
static char *names_in_words(const struct selection *selection, const struct tally *threads)
{
	auto_tally struct tally comms = {0};
	char *words = NULL;

	vec_for_each(entry, &threads->entries)
		tally_add(&comms, (uint32_t)entry->key, entry->weight);
	tally_sort(&comms);
	for (size_t i = 0; i < comms.entries.count && i < 2; i++) {
		auto_free char *before = words;

		words = xasprintf("%s%s%s %.0f%%%s", before ?: "", before ? ", " : "",
				  selection->comms.items[comms.entries.items[i].key].text,
				  percent_of(comms.entries.items[i].weight, threads->total),
				  i && comms.entries.count > 2 ? " and others" : "");
	}
	return words;
}

/* "thread b", or "postgres (4211) of cgroup /db". WAITER is the link before. */
static char *threads_in_words(const struct selection *selection, const struct activity *activity,
			      const struct report_link *waiter)
{
	if (is_mixed(activity))
		return names_in_words(selection, &activity->threads);

	const struct report_link *link = &activity->link;
	const struct tally_entry top = tally_top(&activity->threads);
	/* A thread of the same program needs its id only if its name is not its own. */
	const bool with_id = percent_of(top.weight, activity->threads.total) >= NEARLY_ALL &&
			     top.key >> 32 &&
			     (!link->same_process || link->thread.comm == waiter->thread.comm);
	const char *process = waiter->reason == REASON_CHILD ? "process " : "";
	auto_free char *id = with_id ? xasprintf(" (%lu)", top.key >> 32) : xstrdup("");
	const bool with_cgroup = link->cgroup != NO_INDEX &&
				 strcmp(selection->resources.items[link->cgroup].text, "/") != 0;

	return xasprintf("%s%s%s%s%s", link->same_process ? "thread " : process,
			 comm_of(selection, link->thread), id, with_cgroup ? " of cgroup " : "",
			 with_cgroup ? selection->resources.items[link->cgroup].text : "");
}

/* Those that held the CPU have nothing in common, and an empty stack says only that they ran. */
static bool is_only_named(const struct cause *cause, size_t depth)
{
	const struct activity *activity = &cause->chain.items[depth];

	return depth && (activity->link.reason == REASON_UNSAMPLED ||
			 (activity[-1].link.reason == REASON_PREEMPTED &&
			  (is_mixed(activity) || activity->site.focus == NO_INDEX)));
}

static const char *why_unsampled(const struct selection *selection)
{
	vec_for_each(capture, &selection->captures)
		if (capture->after_ns)
			return ": before --after (--after 0 samples it too)";
	return ": before sampling had started";
}

char *cause_sentence(const struct causes *causes, const struct cause *cause, size_t depth)
{
	const struct selection *selection = causes->selection;
	const struct activity *activity = &cause->chain.items[depth];
	const struct report_link *link = &activity->link;
	auto_free char *reason = reason_in_words(selection, link);
	auto_free char *place = place_in_words(causes, cause, depth);

	if (!depth && causes->of_event && link->reason == REASON_CPU)
		return xstrdup(place + 1);
	if (!depth)
		return xasprintf("%s%s", reason,
				 link->reason == REASON_UNSAMPLED ? why_unsampled(selection)
								  : place);

	const struct report_link *waiter = &activity[-1].link;
	auto_free char *who = threads_in_words(selection, activity, waiter);
	/* With nothing known of a thread but that it ended the wait, it may have held nothing. */
	const bool is_unknown = link->reason == REASON_UNSAMPLED;
	const char *relation =
		is_unknown && waiter->reason != REASON_QUEUE && waiter->reason != REASON_OTHER
			? "woken by"
			: relation_in_words(waiter, link);

	if (waiter->reason == REASON_PREEMPTED && !strcmp(who, "[idle]"))
		return xstrdup("while an idle CPU woke up");
	if (is_only_named(cause, depth))
		return xasprintf("%s %s", relation, who);
	return xasprintf("%s %s, %s%s", relation, who, reason, place);
}

struct shown_name {
	char *words;
	bool telling;
	bool shown;
};

struct name_list {
	VEC(struct shown_name) names; /* innermost first */
};

/* The functions of SITE from FIRST up to END. One that is left out passes TELLING to its caller. */
static struct name_list list_names(const struct selection *selection,
				   const struct site_in_code *site, uint32_t first, uint32_t end,
				   uint32_t telling, bool with_minor)
{
	struct name_list list = {0};
	bool owed = false;
	bool was_kernel = false;

	for (uint32_t index = end; index-- > first;) {
		const struct report_function *function = function_in(selection, site, index);
		const bool is_minor =
			function->kind == FUNCTION_UNNAMED ||
			(function->kind == FUNCTION_LIBRARY &&
			 function_in(selection, site, site->focus)->kind > FUNCTION_LIBRARY);
		/* Of the C library, only the function that the program called. */
		const bool is_inner =
			function->kind == FUNCTION_SYSTEM && index &&
			function_in(selection, site, index - 1)->kind == FUNCTION_SYSTEM;

		owed |= index == telling;
		if (is_inner || (is_minor && !with_minor))
			continue;
		/* The way into the kernel: the system call or the fault, and what made it. */
		owed |= function->kernel &&
			(!index || !function_in(selection, site, index - 1)->kernel);
		owed |= !function->kernel && was_kernel;
		was_kernel = function->kernel;
		vec_push(&list.names, (struct shown_name){short_name(function->name, NAME_COLUMNS),
							  owed, false});
		owed = false;
	}
	return list;
}

static char *join(const struct name_list *list)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	vec_for_each(name, &list->names) {
		const bool is_first = name == list->names.items;

		if (name->shown || is_first || name[-1].shown)
			fprintf(out, "%s%s", is_first ? "" : SEPARATOR,
				name->shown ? name->words : GAP);
	}
	fclose(out);
	return text;
}

static bool show_if_it_fits(const struct name_list *list, struct shown_name *name, size_t columns)
{
	if (name->shown)
		return true;
	name->shown = true;

	auto_free char *text = join(list);

	name->shown = text_width(text) <= columns;
	return name->shown;
}

/* Frees LIST. */
static char *fit_names(struct name_list list, size_t columns)
{
	if (!list.names.count)
		return NULL;
	show_if_it_fits(&list, list.names.items, columns);
	vec_for_each(name, &list.names)
		if (name->telling)
			show_if_it_fits(&list, name, columns);
	vec_for_each(name, &list.names)
		if (!show_if_it_fits(&list, name, columns))
			break;

	char *text = join(&list);

	vec_for_each(name, &list.names)
		free(name->words);
	vec_free(&list.names);
	return text;
}

/* Where a site parts from the peer that begins the same way for longest, or NO_INDEX. */
static uint32_t fork_of(const struct causes *causes, const struct cause *cause, size_t depth)
{
	const struct site_in_code *site = &cause->chain.items[depth].site;
	uint32_t fork = 0;

	for (size_t i = 0; i < causes->list.count && i <= CAUSES_SHOWN; i++) {
		const struct site_in_code *peer = peer_site(causes, i, cause, depth);
		uint32_t outer = 0;

		while (peer && outer < site->focus && outer < peer->focus &&
		       site->functions.items[outer] == peer->functions.items[outer])
			outer++;
		fork = outer > fork ? outer : fork;
	}
	return fork ?: NO_INDEX;
}

char *cause_callers(const struct causes *causes, const struct cause *cause, size_t depth,
		    size_t columns)
{
	const struct activity *activity = &cause->chain.items[depth];
	const struct site_in_code *site = &activity->site;

	if (site->focus == NO_INDEX || is_only_named(cause, depth) || is_scattered(activity) ||
	    activity->link.reason == REASON_THROTTLED || activity->link.reason == REASON_PROBE)
		return NULL;

	const uint32_t fork = fork_of(causes, cause, depth);
	const bool is_unnamed =
		function_in(causes->selection, site, site->focus)->kind == FUNCTION_UNNAMED;

	return fit_names(list_names(causes->selection, site, 0, site->focus, fork, false), columns)
		       ?: (is_unnamed ? fit_names(list_names(causes->selection, site, 0,
							     site->focus, fork, true),
						  columns)
				      : NULL);
}

static char *hottest_in_words(const struct selection *selection, const struct activity *activity,
			      size_t columns)
{
	const struct site_in_code *site = &activity->site;
	const uint64_t total = activity->leaves.total;
	auto_tally struct tally leaves = {0};
	char *list = NULL;

	if (site->focus != NO_INDEX &&
	    tally_weight(&activity->leaves, site->functions.items[site->focus]) >=
		    total - total / 4)
		return NULL;
	vec_for_each(entry, &activity->leaves.entries)
		tally_add(&leaves, entry->key, entry->weight);
	tally_sort(&leaves);
	for (size_t i = 0; i < leaves.entries.count && i < HOTTEST_SHOWN; i++) {
		const struct tally_entry *leaf = &leaves.entries.items[i];
		auto_free char *name = short_name(selection->functions.items[leaf->key].name, 32);
		auto_free char *longer = xasprintf("%s %s %.0f%%,", list ?: "hottest:", name,
						   percent_of(leaf->weight, total));

		if (leaf->weight < total / 20 || text_width(longer) > columns + 1)
			break;
		free(list);
		list = take(longer);
	}
	if (list)
		list[strlen(list) - 1] = '\0';
	return list;
}

char *cause_callees(const struct causes *causes, const struct cause *cause, size_t depth,
		    size_t columns)
{
	static const char lead[] = "in the kernel: ";
	const struct selection *selection = causes->selection;
	const struct activity *activity = &cause->chain.items[depth];
	const struct site_in_code *site = &activity->site;
	uint32_t first = site->functions.count;

	if (is_only_named(cause, depth))
		return NULL;
	while (site->focus != NO_INDEX && first > site->focus + 1 &&
	       function_in(selection, site, first - 1)->kernel)
		first--;
	if (first == site->functions.count || (activity->link.reason == REASON_CPU &&
					       function_in(selection, site, site->focus)->kernel))
		return hottest_in_words(selection, activity, columns);

	auto_free char *names =
		fit_names(list_names(selection, site, first, site->functions.count, NO_INDEX, true),
			  columns - strlen(lead));

	return xasprintf("%s%s", lead, names);
}
