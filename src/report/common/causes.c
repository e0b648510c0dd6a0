#include "report/common/causes.h"

#include "arch/machine.h"
#include "base/text.h"

#define LEAST_SHARE 0.01
#define SHARE_STEP 1.4

struct call_branch {
	const uint32_t *functions; /* outermost first */
	uint32_t depth;
	uint32_t path;
	enum thread_state state;
	uint64_t weight;
	uint32_t cause; /* or NO_INDEX */
};

/* Sorted, so that branches under the same call lie side by side. */
struct cause_search {
	VEC(struct call_branch) branches;
	VEC(struct cause) apart; /* those that are not explained by a stack */
	struct causes causes;
	uint64_t threshold; /* the least weight of a cause */
};

static const char *const kernel_boilerplate[] = {
	"schedule*",	       "__schedule*",	      "io_schedule*",
	"preempt_schedule*",   "__cond_resched*",     "context_switch*",
	"finish_task_switch*", "__traceiter_*",	      "__bpf_trace_*",
	"bpf_trace_run*",      KERNEL_ENTRY_PATTERNS, "ret_from_fork*",
	"irqentry_exit*",      "*exit_to_user_mode*", NULL,
};

static const char *const user_boilerplate[] = {
	"_start", "__libc_start_*", "start_thread",	"clone",
	"clone3", "__clone*",	    "*syscall_cancel*", NULL,
};

bool is_boilerplate(const struct report_function *function)
{
	return matches_any(function->kernel ? kernel_boilerplate : user_boilerplate,
			   function->name);
}

/* A wait ends in the scheduler, which says nothing of why. */
static uint32_t telling_depth(const struct selection *selection, uint32_t path,
			      enum thread_state state)
{
	if (path == NO_INDEX)
		return 0;

	const struct probe_frames *probe = &selection->paths.items[path].probe;
	/* A thread that is preempted on its way out of a probe would have been in the program. */
	uint32_t depth = state == STATE_RUNNABLE && probe->trapped ? probe->first
								   : path_depth(selection, path);

	while (state != STATE_RUNNING && depth &&
	       is_boilerplate(function_at(selection, path, depth - 1)))
		depth--;
	return depth;
}

struct cause cause_of_stack(const struct selection *selection, uint32_t stack,
			    enum thread_state state)
{
	const uint32_t path = stack_path(selection, stack);

	return (struct cause){
		.state = state, .path = path, .depth = telling_depth(selection, path, state)};
}

static int compare_branches(const void *left, const void *right)
{
	const struct call_branch *a = left;
	const struct call_branch *b = right;

	if (a->state != b->state)
		return order(a->state, b->state);
	for (uint32_t i = 0; i < a->depth && i < b->depth; i++)
		if (a->functions[i] != b->functions[i])
			return order(a->functions[i], b->functions[i]);
	return order(a->depth, b->depth) ?: order(a->path, b->path);
}

static uint64_t unclaimed(const struct call_branch *first, const struct call_branch *end)
{
	uint64_t weight = 0;

	for (; first < end; first++)
		weight += first->cause == NO_INDEX ? first->weight : 0;
	return weight;
}

/* Makes a cause of the unclaimed branches, which share their first DEPTH functions. */
static struct cause *claim(struct cause_search *search, struct call_branch *first,
			   struct call_branch *end, uint32_t depth)
{
	struct cause cause = {.state = first->state, .depth = depth};
	uint64_t heaviest = 0;
	uint64_t deeper = 0;
	double depths = 0;

	for (struct call_branch *branch = first; branch < end; branch++) {
		if (branch->cause != NO_INDEX)
			continue;
		branch->cause = search->causes.list.count;
		cause.weight += branch->weight;
		deeper += branch->depth > depth ? branch->weight : 0;
		depths += (double)branch->weight * branch->depth;
		if (branch->weight >= heaviest) {
			heaviest = branch->weight;
			cause.path = branch->path;
		}
	}
	cause.precision = deeper ? depth * (double)cause.weight / depths : 1;
	cause.spread = deeper > cause.weight / 4;
	vec_push(&search->causes.list, cause);
	return &search->causes.list.items[search->causes.list.count - 1];
}

static void search_calls(struct cause_search *search, struct call_branch *first,
			 struct call_branch *end, uint32_t depth)
{
	struct call_branch *next = first;

	if (unclaimed(first, end) < search->threshold)
		return;
	while (next < end && next->depth == depth)
		next++;
	/* With no stack at all. */
	if (!depth && unclaimed(first, next) >= search->threshold)
		claim(search, first, next, 0);
	for (struct call_branch *call = next; call < end; call = next) {
		while (next < end && next->functions[depth] == call->functions[depth])
			next++;
		search_calls(search, call, next, depth + 1);
	}
	if (unclaimed(first, end) >= search->threshold)
		claim(search, first, end, depth);
}

/* A thread is preempted anywhere, and what matters is who held the CPU: it is all one cause. */
static void claim_runnable(struct cause_search *search, struct call_branch *first,
			   struct call_branch *end)
{
	if (unclaimed(first, end) < search->threshold)
		return;

	struct cause *cause = claim(search, first, end, 0);

	for (; first < end; first++)
		if (first->weight > cause->weight / 2)
			cause->depth = first->depth;
	cause->spread = false;
	cause->precision = 1;
}

/* Waits are few and distinct, so they are always told apart as finely as is worth showing. */
static void search_states(struct cause_search *search, double running_share)
{
	struct call_branch *end =
		search->branches.count ? search->branches.items + search->branches.count : NULL;

	search->causes.list.count = 0;
	vec_for_each(branch, &search->branches)
		branch->cause = NO_INDEX;
	for (struct call_branch *first = search->branches.items, *next = first; first != end;
	     first = next) {
		const double share = first->state == STATE_RUNNING ? running_share : LEAST_SHARE;

		search->threshold = (uint64_t)(share * (double)search->causes.total) + 1;
		while (next < end && next->state == first->state)
			next++;
		if (first->state == STATE_RUNNABLE)
			claim_runnable(search, first, next);
		else
			search_calls(search, first, next, 0);
	}
	vec_for_each(cause, &search->apart)
		if ((double)cause->weight > LEAST_SHARE * (double)search->causes.total)
			vec_push(&search->causes.list, *cause);
}

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left;
	const struct cause *b = right;

	return order(b->weight, a->weight)
		       ?: order(cause_key(a->path, a->state, a->tag, a->quota),
				cause_key(b->path, b->state, b->tag, b->quota));
}

/* Keeps the WANTED heaviest, not counting unsampled time, which explains nothing. */
static void keep_heaviest(struct causes *causes, size_t wanted)
{
	size_t kept = 0;

	vec_sort(&causes->list, compare_causes);
	vec_for_each(cause, &causes->list) {
		if (wanted || cause->state == STATE_UNSAMPLED) {
			wanted -= cause->state != STATE_UNSAMPLED;
			causes->list.items[kept++] = *cause;
		} else {
			tally_free(&cause->stacks);
			tally_free(&cause->others);
		}
	}
	causes->list.count = kept;
}

/* Fine causes are precise but leave much out, and coarse ones the reverse. */
static double most_telling_share(struct cause_search *search, size_t wanted)
{
	double best_share = LEAST_SHARE;
	double best_score = 0;
	double share = LEAST_SHARE;
	bool all_fit = false;

	while (!all_fit && share < 1) {
		double score = 0;

		search_states(search, share);

		const size_t found = search->causes.list.count;

		keep_heaviest(&search->causes, wanted);
		all_fit = search->causes.list.count == found;
		vec_for_each(cause, &search->causes.list)
			score += (double)cause->weight * cause->precision * cause->precision;
		if (score > best_score) {
			best_score = score;
			best_share = share;
		}
		share *= SHARE_STEP;
	}
	return best_share;
}

static void run_search(struct cause_search *search, const struct selection *selection,
		       const struct tally *paths, size_t wanted)
{
	search->causes.total = paths->total;
	vec_for_each(entry, &paths->entries) {
		const enum share_tag tag = entry->key >> 40;
		struct call_branch branch = {.path = (uint32_t)entry->key,
					     .state = (uint8_t)(entry->key >> 32),
					     .weight = entry->weight};

		if (tag != TAG_NONE) {
			vec_push(&search->apart, (struct cause){.state = branch.state,
								.tag = tag,
								.quota = (uint32_t)entry->key,
								.weight = entry->weight,
								.path = NO_INDEX,
								.precision = 1});
			continue;
		}
		branch.depth = telling_depth(selection, branch.path, branch.state);
		if (branch.depth)
			branch.functions = selection->path_functions.items +
					   selection->paths.items[branch.path].functions.first;
		vec_push(&search->branches, branch);
	}
	if (!paths->total)
		return;
	vec_sort(&search->branches, compare_branches);
	search_states(search, most_telling_share(search, wanted));
}

static struct causes finish(struct cause_search *search, size_t wanted)
{
	vec_free(&search->branches);
	vec_free(&search->apart);
	keep_heaviest(&search->causes, wanted);
	return search->causes;
}

struct causes causes_of_paths(const struct selection *selection, const struct tally *paths,
			      size_t wanted)
{
	struct cause_search search = {0};

	run_search(&search, selection, paths, wanted);
	return finish(&search, wanted);
}

static void add_details(const struct selection *selection, struct cause *cause,
			const struct share *share)
{
	if (share->stack != NO_INDEX && stack_path(selection, share->stack) == cause->path)
		tally_add(&cause->stacks, share->stack, share->weight);
	if (share->other.comm != NO_INDEX)
		tally_add(&cause->others, thread_key(share->other), share->weight);
}

struct causes causes_of_selection(const struct selection *selection, size_t wanted)
{
	auto_tally struct tally paths = {0};
	auto_with(map_free) struct map owners = {0}; /* a cause_key() to its cause */
	struct cause_search search = {0};

	for (struct share_walk walk = {.selection = selection}; shares_next(&walk);)
		tally_add(&paths, share_cause_key(selection, &walk.share), walk.share.weight);
	run_search(&search, selection, &paths, wanted);
	vec_for_each(branch, &search.branches)
		if (branch->cause != NO_INDEX)
			map_put(&owners, cause_key(branch->path, branch->state, TAG_NONE, 0),
				&search.causes.list.items[branch->cause]);
	for (struct share_walk walk = {.selection = selection}; shares_next(&walk);) {
		struct cause *cause = map_get(&owners, share_cause_key(selection, &walk.share));

		if (cause)
			add_details(selection, cause, &walk.share);
	}
	return finish(&search, wanted);
}

void causes_free(struct causes *causes)
{
	vec_for_each(cause, &causes->list) {
		tally_free(&cause->stacks);
		tally_free(&cause->others);
	}
	vec_free(&causes->list);
}
