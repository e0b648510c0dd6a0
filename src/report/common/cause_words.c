#include "report/common/cause_words.h"

#include <string.h>

#include "base/text.h"
#include "report/common/words.h"

#define NAME_COLUMNS 40
#define SEPARATOR " < "
#define GAP "..."

static bool is_unnamed(const struct report_function *function)
{
	return strstr(function->name, "+0x") || !strcmp(function->name, "[unknown]");
}

char *short_name(const char *name, size_t columns)
{
	if (strlen(name) <= NAME_COLUMNS / 2 || !(strstr(name, "::") || strchr(name, '(')) ||
	    strstr(name, "operator"))
		return text_fit(name, columns);

	auto_free char *bare = xstrdup(name);
	size_t used = 0;
	int nesting = 0;

	for (const char *at = name; *at; at++) {
		/* A bracket that opens a word is a name, as in Rust's "<T as Trait>::f". */
		const bool opens =
			strchr("<(", *at) && (nesting || (at > name && !strchr(" :", at[-1])));

		nesting += opens;
		if (!nesting)
			bare[used++] = *at;
		nesting -= nesting && strchr(">)", *at);
	}
	bare[used] = '\0';

	/* The last part of a qualified name says the most. */
	const char *tail = bare;

	while (text_width(tail) > columns && strstr(tail, "::"))
		tail = strstr(tail, "::") + 2;
	return text_fit(tail, columns);
}

struct source_frame {
	const struct report_frame *frame; /* or NULL */
	uint32_t index;
};

/* The innermost frame of CAUSE that has a source line outside the C library. */
static struct source_frame source_of(const struct selection *selection, const struct cause *cause)
{
	if (!cause->stacks.entries.count)
		return (struct source_frame){0};

	const struct report_stack *stack = &selection->stacks.items[tally_top(&cause->stacks).key];
	/* A function whose time is spread over its calls has no one line. */
	const uint32_t depth = cause->depth - cause->spread;
	uint32_t index = path_depth(selection, stack->path);

	span_for_each(id, &selection->stack_locations, stack->locations)
		span_for_each(frame, &selection->frames, selection->locations.items[*id].frames)
			if (--index < depth && frame->file && frame->line &&
			    !selection->functions.items[frame->function].in_libc)
				return (struct source_frame){frame, index};
	return (struct source_frame){0};
}

static char *frame_in_words(const struct selection *selection, const struct cause *cause,
			    uint32_t index, struct source_frame source)
{
	auto_free char *name =
		short_name(function_at(selection, cause->path, index)->name, NAME_COLUMNS);

	if (!source.frame || source.index != index)
		return take(name);

	const char *slash = strrchr(source.frame->file, '/');
	auto_free char *file = text_fit(slash ? slash + 1 : source.frame->file, NAME_COLUMNS / 2);

	return xasprintf("%s (%s:%u)", name, file, source.frame->line);
}

const char *cause_cgroup(const struct selection *selection, const struct cause *cause)
{
	const char *path =
		cause->tag == TAG_THROTTLED ? selection->quotas.items[cause->quota].cgroup : NULL;

	return path && strchr(path, '/') != strrchr(path, '/') ? path : NULL;
}

const char *cause_kind(const struct selection *selection, const struct cause *cause)
{
	if (cause->tag != TAG_NONE)
		return cause->tag == TAG_PROBE ? "probe overhead" : "throttled";
	return selection->event == NO_INDEX ? state_name(cause->state) : "";
}

char *cause_title(const struct selection *selection, const struct cause *cause, const char *state)
{
	const char *space = *state ? " " : "";

	if (cause->tag != TAG_NONE) {
		auto_free char *words =
			cause->tag == TAG_PROBE
				? xstrdup("perfgate's own, not the program's")
				: quota_in_words(&selection->quotas.items[cause->quota]);

		return xasprintf("%s%s%s", state, *state ? ": " : "", words);
	}
	if (!cause->depth) {
		const bool plain =
			cause->state == STATE_RUNNABLE || cause->state == STATE_UNSAMPLED;

		return plain ? xstrdup(state)
			     : xasprintf("%s%s%s", state, space,
					 cause->spread ? "in various stacks" : "[unattributed]");
	}

	auto_free char *name =
		frame_in_words(selection, cause, cause->depth - 1, source_of(selection, cause));
	const char *where = cause->state == STATE_RUNNABLE ? "at" : "in";

	return xasprintf("%s%s%s %s", state, space, cause->spread ? "under" : where, name);
}

struct chain_link {
	char *words;
	bool telling;
	bool shown;
};

struct caller_chain {
	VEC(struct chain_link) links; /* innermost first */
};

/* How many of their innermost frames two causes share. */
static uint32_t shared_ending(const struct selection *selection, const struct cause *a,
			      const struct cause *b)
{
	uint32_t count = 0;

	while (count < a->depth && count < b->depth &&
	       path_function(selection, a->path, a->depth - 1 - count) ==
		       path_function(selection, b->path, b->depth - 1 - count))
		count++;
	return count;
}

char *cause_origin(const struct selection *selection, const struct cause *cause,
		   const struct causes *peers)
{
	uint32_t shared = 0;

	for (size_t i = 0; peers && i < peers->list.count; i++) {
		const struct cause *peer = &peers->list.items[i];
		const uint32_t ending = shared_ending(selection, cause, peer);

		if (peer->state == cause->state && ending > shared && ending < cause->depth)
			shared = ending;
	}
	for (uint32_t index = cause->depth - shared; shared && index-- > 0;) {
		const struct report_function *function = function_at(selection, cause->path, index);

		if (!function->kernel && !function->in_libc && !is_boilerplate(function) &&
		    !is_unnamed(function))
			return short_name(function->name, NAME_COLUMNS);
	}
	return NULL;
}

/*
 * For each frame, whether it is where CAUSE parts from a peer that ends the same way, or from the
 * peer that begins the same way for longest.
 */
static bool *telling_frames(const struct selection *selection, const struct cause *cause,
			    const struct causes *peers)
{
	bool *telling = xcalloc(cause->depth, sizeof(*telling));
	uint32_t fork = 0;

	for (size_t i = 0; peers && i < peers->list.count; i++) {
		const struct cause *peer = &peers->list.items[i];
		const uint32_t common = cause->depth < peer->depth ? cause->depth : peer->depth;
		uint32_t outer = 0;
		const uint32_t inner = shared_ending(selection, cause, peer);

		while (outer < common && path_function(selection, cause->path, outer) ==
						 path_function(selection, peer->path, outer))
			outer++;
		if (inner && inner < cause->depth)
			telling[cause->depth - 1 - inner] = true;
		if (outer < common && outer > fork)
			fork = outer;
	}
	telling[fork] |= fork != 0;
	return telling;
}

static struct caller_chain chain_of(const struct selection *selection, const struct cause *cause,
				    const struct causes *peers, bool kernel, bool with_unnamed)
{
	auto_free bool *telling = telling_frames(selection, cause, peers);
	const struct source_frame source = source_of(selection, cause);
	struct caller_chain chain = {0};
	bool owed = false;

	for (uint32_t index = cause->depth - 1; index-- > 0;) {
		const struct report_function *function = function_at(selection, cause->path, index);

		if (function->kernel != kernel)
			continue;
		/* A frame that is left out passes on what it tells to its caller. */
		owed |= telling[index];
		/* Of the C library, only the function that the program called. */
		if (function->in_libc && index &&
		    function_at(selection, cause->path, index - 1)->in_libc)
			continue;
		if (is_boilerplate(function) || (is_unnamed(function) && !with_unnamed) ||
		    path_function(selection, cause->path, index) ==
			    path_function(selection, cause->path, index + 1))
			continue;
		vec_push(&chain.links,
			 (struct chain_link){frame_in_words(selection, cause, index, source), owed,
					     false});
		owed = false;
	}
	return chain;
}

static char *join(const struct caller_chain *chain)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	vec_for_each(link, &chain->links) {
		const bool is_first = link == chain->links.items;

		if (link->shown || is_first || link[-1].shown)
			fprintf(out, "%s%s", is_first ? "" : SEPARATOR,
				link->shown ? link->words : GAP);
	}
	fclose(out);
	return text;
}

static bool show_if_it_fits(const struct caller_chain *chain, struct chain_link *link,
			    size_t columns)
{
	if (link->shown)
		return true;
	link->shown = true;

	auto_free char *text = join(chain);

	link->shown = text_width(text) <= columns;
	return link->shown;
}

char *cause_chain(const struct selection *selection, const struct cause *cause,
		  const struct causes *peers, enum chain_part part, size_t columns)
{
	if (!cause->depth)
		return NULL;

	struct caller_chain chain = chain_of(selection, cause, peers, part == CHAIN_KERNEL, false);

	if (!chain.links.count)
		chain = chain_of(selection, cause, peers, part == CHAIN_KERNEL, true);
	if (!chain.links.count)
		return NULL;

	show_if_it_fits(&chain, chain.links.items, columns);
	/* The outermost kernel frame is the system call, or the fault. */
	if (part == CHAIN_KERNEL)
		show_if_it_fits(&chain, &chain.links.items[chain.links.count - 1], columns);
	vec_for_each(link, &chain.links)
		if (link->telling)
			show_if_it_fits(&chain, link, columns);
	vec_for_each(link, &chain.links)
		if (!show_if_it_fits(&chain, link, columns))
			break;

	char *text = join(&chain);

	vec_for_each(link, &chain.links)
		free(link->words);
	vec_free(&chain.links);
	return text;
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

char *threads_in_words(const struct selection *selection, const struct tally *threads,
		       uint64_t whole)
{
	const struct tally_entry top = tally_top(threads);
	auto_tally struct tally comms = {0};

	if (!top.count)
		return NULL;
	if (percent_of(top.weight, whole) >= 90 && top.key >> 32)
		return xasprintf("%s (%lu)", selection->comms.items[(uint32_t)top.key].text,
				 top.key >> 32);
	vec_for_each(entry, &threads->entries)
		tally_add(&comms, (uint32_t)entry->key, entry->weight);
	tally_sort(&comms);

	const struct tally_entry *first = comms.entries.items;
	const char *name = selection->comms.items[first->key].text;

	if (percent_of(first->weight, whole) >= 90)
		return xstrdup(name);
	if (comms.entries.count == 1)
		return xasprintf("%s %.0f%%", name, percent_of(first->weight, whole));
	return xasprintf("%s %.0f%%, %s %.0f%%%s", name, percent_of(first->weight, whole),
			 selection->comms.items[first[1].key].text,
			 percent_of(first[1].weight, whole),
			 comms.entries.count > 2 ? " and others" : "");
}

char *cause_callers(const struct selection *selection, const struct cause *cause,
		    const struct causes *peers, size_t columns)
{
	auto_free char *user = cause_chain(selection, cause, peers, CHAIN_USER, columns);
	const size_t used = user ? text_width(user) + strlen(" < ") : 0;

	if (used > columns / 2)
		return take(user);

	auto_free char *kernel = cause_chain(selection, cause, peers, CHAIN_KERNEL, columns - used);

	if (kernel && user)
		return xasprintf("%s < %s", kernel, user);
	return kernel ? take(kernel) : take(user);
}

static const char *unsampled_reason(const struct selection *selection)
{
	vec_for_each(capture, &selection->captures)
		if (capture->after_ns)
			return ": before --after (--after 0 samples it too)";
	return ": before sampling had started";
}

char *cause_details(const struct selection *selection, const struct cause *cause)
{
	auto_free char *others = threads_in_words(selection, &cause->others, cause->weight);

	if (cause->state == STATE_UNSAMPLED)
		return xstrdup(unsampled_reason(selection));
	if (!others)
		return xstrdup("");
	if (cause->state == STATE_BLOCKED)
		return xasprintf(", woken by %s", others);
	return strcmp(others, "[idle]") ? xasprintf(", CPU held by %s", others)
					: xstrdup(", while an idle CPU woke up");
}
