#include "report/common/cause_words.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "report/common/words.h"

#define NAME_COLUMNS 40
#define SEPARATOR " < "
#define GAP "..."

static const char *const kernel_boilerplate[] = {
	"schedule*",	       "__schedule*",	      "io_schedule*",
	"preempt_schedule*",   "__cond_resched*",     "context_switch*",
	"finish_task_switch*", "__traceiter_*",	      "__bpf_trace_*",
	"bpf_trace_run*",      "entry_SYSCALL*",      "do_syscall_64",
	"x64_sys_call",	       "ret_from_fork*",      "asm_*",
	"irqentry_exit*",      "*exit_to_user_mode*", NULL,
};

static const char *const user_boilerplate[] = {
	"_start", "__libc_start_*", "start_thread",	"clone",
	"clone3", "__clone*",	    "*syscall_cancel*", NULL,
};

bool is_boilerplate(const struct model_function *function)
{
	for (const char *const *pattern = function->kernel ? kernel_boilerplate : user_boilerplate;
	     *pattern; pattern++)
		if (!fnmatch(*pattern, function->name, 0))
			return true;
	return false;
}

static bool is_unnamed(const struct model_function *function)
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

static const struct model_function *function_at(const struct model *model,
						const struct cause *cause, uint32_t index)
{
	return &model->functions.items[path_function(model, cause->path, index)];
}

struct source {
	const struct model_frame *frame; /* or NULL */
	uint32_t index;
};

/* The innermost frame of CAUSE that has a source line outside the C library. */
static struct source source_of(const struct model *model, const struct cause *cause)
{
	if (!cause->stacks.entries.count)
		return (struct source){0};

	const struct model_stack *stack = &model->stacks.items[tally_top(&cause->stacks).key];
	/* A function whose time is spread over its calls has no one line. */
	const uint32_t depth = cause->depth - cause->spread;
	uint32_t index = model->paths.items[stack->path].functions.count;

	span_for_each(id, &model->stack_locations, stack->locations)
		span_for_each(frame, &model->frames, model->locations.items[*id].frames)
			if (--index < depth && frame->file && frame->line &&
			    !model->functions.items[frame->function].in_libc)
				return (struct source){frame, index};
	return (struct source){0};
}

static char *frame_in_words(const struct model *model, const struct cause *cause, uint32_t index,
			    struct source source)
{
	auto_free char *name = short_name(function_at(model, cause, index)->name, NAME_COLUMNS);

	if (!source.frame || source.index != index)
		return take(name);

	const char *slash = strrchr(source.frame->file, '/');
	auto_free char *file = text_fit(slash ? slash + 1 : source.frame->file, NAME_COLUMNS / 2);

	return xasprintf("%s (%s:%u)", name, file, source.frame->line);
}

const char *cause_cgroup(const struct model *model, const struct cause *cause)
{
	const char *path =
		cause->reason == REASON_THROTTLED ? model->quotas.items[cause->quota].cgroup : NULL;

	return path && strchr(path, '/') != strrchr(path, '/') ? path : NULL;
}

const char *cause_kind(const struct model *model, const struct cause *cause)
{
	if (cause->reason != REASON_STACK)
		return cause->reason == REASON_PROBE ? "probe overhead" : "throttled";
	return model->event == MODEL_NONE ? state_name(cause->state) : "";
}

char *cause_title(const struct model *model, const struct cause *cause, const char *state)
{
	const char *space = *state ? " " : "";

	if (cause->reason != REASON_STACK) {
		auto_free char *words =
			cause->reason == REASON_PROBE
				? xstrdup("perfgate's own, not the program's")
				: quota_in_words(&model->quotas.items[cause->quota]);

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
		frame_in_words(model, cause, cause->depth - 1, source_of(model, cause));

	return xasprintf("%s%s%s %s", state, space,
			 cause->spread			  ? "under"
			 : cause->state == STATE_RUNNABLE ? "at"
							  : "in",
			 name);
}

struct link {
	uint32_t index; /* in the path */
	char *words;
	bool telling;
	bool shown;
};

struct chain {
	VEC(struct link) links; /* innermost first */
};

/* How many of their innermost frames two causes share. */
static uint32_t shared_ending(const struct model *model, const struct cause *a,
			      const struct cause *b)
{
	uint32_t count = 0;

	while (count < a->depth && count < b->depth &&
	       path_function(model, a->path, a->depth - 1 - count) ==
		       path_function(model, b->path, b->depth - 1 - count))
		count++;
	return count;
}

char *cause_origin(const struct model *model, const struct cause *cause, const struct causes *peers)
{
	uint32_t shared = 0;

	for (size_t i = 0; peers && i < peers->list.count; i++) {
		const struct cause *peer = &peers->list.items[i];
		const uint32_t ending = shared_ending(model, cause, peer);

		if (peer->state == cause->state && ending > shared && ending < cause->depth)
			shared = ending;
	}
	for (uint32_t index = cause->depth - shared; shared && index-- > 0;) {
		const struct model_function *function = function_at(model, cause, index);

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
static bool *telling_frames(const struct model *model, const struct cause *cause,
			    const struct causes *peers)
{
	bool *telling = xcalloc(cause->depth, sizeof(*telling));
	uint32_t fork = 0;

	for (size_t i = 0; peers && i < peers->list.count; i++) {
		const struct cause *peer = &peers->list.items[i];
		const uint32_t common = cause->depth < peer->depth ? cause->depth : peer->depth;
		uint32_t outer = 0;
		const uint32_t inner = shared_ending(model, cause, peer);

		while (outer < common && path_function(model, cause->path, outer) ==
						 path_function(model, peer->path, outer))
			outer++;
		if (inner && inner < cause->depth)
			telling[cause->depth - 1 - inner] = true;
		if (outer < common && outer > fork)
			fork = outer;
	}
	telling[fork] |= fork != 0;
	return telling;
}

static struct chain chain_of(const struct model *model, const struct cause *cause,
			     const struct causes *peers, bool kernel, bool with_unnamed)
{
	auto_free bool *telling = telling_frames(model, cause, peers);
	const struct source source = source_of(model, cause);
	struct chain chain = {0};
	bool owed = false;

	for (uint32_t index = cause->depth - 1; index-- > 0;) {
		const struct model_function *function = function_at(model, cause, index);

		if (function->kernel != kernel)
			continue;
		/* A frame that is left out passes on what it tells to its caller. */
		owed |= telling[index];
		/* Of the C library, only the function that the program called. */
		if (function->in_libc && index && function_at(model, cause, index - 1)->in_libc)
			continue;
		if (is_boilerplate(function) || (is_unnamed(function) && !with_unnamed) ||
		    path_function(model, cause->path, index) ==
			    path_function(model, cause->path, index + 1))
			continue;
		vec_push(&chain.links,
			 (struct link){index, frame_in_words(model, cause, index, source), owed,
				       false});
		owed = false;
	}
	return chain;
}

static char *join(const struct chain *chain)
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

static bool show_if_it_fits(const struct chain *chain, struct link *link, size_t columns)
{
	if (link->shown)
		return true;
	link->shown = true;

	auto_free char *text = join(chain);

	link->shown = text_width(text) <= columns;
	return link->shown;
}

char *cause_chain(const struct model *model, const struct cause *cause, const struct causes *peers,
		  enum chain_part part, size_t columns)
{
	if (!cause->depth)
		return NULL;

	struct chain chain = chain_of(model, cause, peers, part == CHAIN_KERNEL, false);

	if (!chain.links.count)
		chain = chain_of(model, cause, peers, part == CHAIN_KERNEL, true);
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

char *threads_in_words(const struct model *model, const struct tally *threads, uint64_t whole)
{
	const struct tally_entry top = tally_top(threads);
	auto_tally struct tally comms = {0};

	if (!top.count)
		return NULL;
	if (percent_of(top.weight, whole) >= 90 && top.key >> 32)
		return xasprintf("%s (%lu)", model->comms.items[(uint32_t)top.key].text,
				 top.key >> 32);
	vec_for_each(entry, &threads->entries)
		tally_add(&comms, (uint32_t)entry->key, entry->weight);
	tally_sort(&comms);

	const struct tally_entry *first = comms.entries.items;
	const char *name = model->comms.items[first->key].text;

	if (percent_of(first->weight, whole) >= 90)
		return xstrdup(name);
	if (comms.entries.count == 1)
		return xasprintf("%s %.0f%%", name, percent_of(first->weight, whole));
	return xasprintf("%s %.0f%%, %s %.0f%%%s", name, percent_of(first->weight, whole),
			 model->comms.items[first[1].key].text, percent_of(first[1].weight, whole),
			 comms.entries.count > 2 ? " and others" : "");
}
