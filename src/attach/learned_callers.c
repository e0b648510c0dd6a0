#include "attach/learned_callers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "os/clock.h"
#include "os/limits.h"
#include "base/atomic.h"
#include "probe/learned_site.h"

#define MAX_UNPLANNED 4096

struct pg_call_counts call_counts(const struct attach_context *context)
{
	struct pg_call_counts sum = {0};

	for (struct pg_cpu *cpu = context->cpus; cpu < context->cpus + context->cpu_count; cpu++) {
		sum.calls += READ_ONCE(cpu->calls.calls);
		sum.return_hits += READ_ONCE(cpu->calls.return_hits);
		sum.stepped_return_hits += READ_ONCE(cpu->calls.stepped_return_hits);
		sum.returns_missed += READ_ONCE(cpu->calls.returns_missed);
	}
	return sum;
}

/* BPF tells of it again at its next call. */
static void forget_caller(const struct learned_callers *callers, uint64_t key)
{
	bpf_map_delete_elem(callers->context->callers_fd, &key);
}

static void forget_all_callers(struct learned_callers *callers)
{
	const int map = callers->context->callers_fd;
	VEC(uint64_t) keys = {};

	for (uint64_t key, *at = NULL;
	     keys.count < 2UL * MAX_UNPLANNED && !bpf_map_get_next_key(map, at, &key); at = &key)
		vec_push(&keys, key);
	vec_for_each(key, &keys)
		forget_caller(callers, *key);
	vec_free(&keys);
	callers->unplanned.count = 0;
}

static int receive(void *context, void *data, size_t size)
{
	struct learned_callers *callers = context;
	const struct pg_new_caller *caller = data;

	if (size < sizeof(*caller) || !caller->tag) {
		callers->wants_review = true;
		return 0;
	}
	if (!callers->choice.return_sites)
		return_choice_note_caller(&callers->choice, true);
	if (callers->unplanned.count < MAX_UNPLANNED)
		vec_push(&callers->unplanned, *caller);
	return 0;
}

int learned_callers_open(struct learned_callers *callers, struct attachments *attachments,
			 struct error *error)
{
	*callers = (struct learned_callers){.context = attachments->context,
					    .attachments = attachments,
					    .choice.reviewed_at = now_ns()};
	if (!callers->context->follows_calls)
		return 0;
	callers->ring = ring_buffer__new(callers->context->new_callers_fd, receive, callers, NULL);
	return callers->ring ? 0
			     : error_with_remedy(error, -errno, "cannot map the ring of callers");
}

void learned_callers_rest(struct learned_callers *callers)
{
	search_free(&callers->files);
}

void learned_callers_close(struct learned_callers *callers)
{
	ring_buffer__free(callers->ring);
	vec_free(&callers->unplanned);
	learned_callers_rest(callers);
}

int learned_callers_fd(const struct learned_callers *callers)
{
	return callers->ring ? callers->context->new_callers_fd : -1;
}

static void probe_caller(struct learned_callers *callers, const struct pg_new_caller *caller)
{
	struct attachments *attachments = callers->attachments;
	const struct rule *rule = callers->context->rule;
	const uint32_t last_epoch = attachments->epoch;
	uint32_t epoch = PG_NO_EPOCH;
	struct plan *plan = NULL;
	struct error error;

	if (caller->tag > attachments->builder.entries.count ||
	    attachments->builder.entries.items[caller->tag - 1].file_fd < 0) {
		forget_caller(callers, caller->key);
		return;
	}

	const struct place entry = attachments->builder.entries.items[caller->tag - 1];
	const int status =
		plan_learned_site(rule, callers->plan, &entry, caller, &callers->files, &plan,
				  &error)
			?: attachments_add_return_site(attachments, plan, &epoch, &error);

	plan_free(plan);
	if (status == -ESRCH) {
		forget_caller(callers, caller->key);
		return;
	}
	epoch = status ? PG_NO_EPOCH : epoch;
	bpf_map_update_elem(callers->context->callers_fd, &caller->key, &epoch, BPF_ANY);
	if (epoch > last_epoch)
		return_choice_note_caller(&callers->choice, !status);
	if (status && entry.action.leaves)
		notify(callers->context->notifier,
		       NOTICE_CAUTION
		       "%s can end in code that has no probes, and %s; such calls are "
		       "not seen to return",
		       rule->triggers.items[entry.trigger].text, error.text);
}

static void probe_callers(struct learned_callers *callers)
{
	size_t done = 0;

	while (done < callers->unplanned.count && callers->choice.return_sites)
		probe_caller(callers, &callers->unplanned.items[done++]);
	if (done)
		memmove(callers->unplanned.items, callers->unplanned.items + done,
			(callers->unplanned.count - done) * sizeof(struct pg_new_caller));
	callers->unplanned.count -= done;
}

static void use(struct learned_callers *callers, enum place_use use, bool is_used)
{
	struct error error;

	if (attachments_use(callers->attachments, use, is_used, &error))
		notify(callers->context->notifier, NOTICE_CAUTION "%s", error.text);
}

static bool is_in_force(const struct learned_callers *callers)
{
	const bool *unused = callers->attachments->unused;

	return unused[USE_AS_EXIT] != callers->choice.exits &&
	       unused[USE_AS_RETURN_SITE] != callers->choice.return_sites &&
	       unused[USE_AS_JOIN] != callers->choice.joins;
}

/* No call may begin while neither kind of probe is sure to see it return. */
static void apply_choice(struct learned_callers *callers)
{
	struct pg_call_settings *settings = callers->context->call_settings;
	struct return_choice *choice = &callers->choice;
	const bool *unused = callers->attachments->unused;
	const bool drops_joins = !unused[USE_AS_JOIN] && !choice->joins;

	if (choice->return_sites) {
		use(callers, USE_AS_JOIN, choice->joins);
		if (drops_joins)
			forget_all_callers(callers);
		probe_callers(callers);
		use(callers, USE_AS_RETURN_SITE, choice->return_sites);
	}
	if (!choice->exits && !unused[USE_AS_EXIT]) {
		WRITE_ONCE(settings->exits_attached, false);
		ring_buffer__consume(callers->ring);
		probe_callers(callers);
	}
	use(callers, USE_AS_EXIT, choice->exits);
	WRITE_ONCE(settings->exits_attached, choice->exits);
	use(callers, USE_AS_RETURN_SITE, choice->return_sites);
	use(callers, USE_AS_JOIN, choice->joins);
	/* What the change itself cost says nothing about the new choice. */
	choice->reviewed = call_counts(callers->context);
	choice->reviewed_at = now_ns();
	choice->new_callers = 0;
	WRITE_ONCE(settings->review_mask, return_choice_review_mask(choice));
}

void learned_callers_plan(struct learned_callers *callers, const struct plan *plan)
{
	callers->plan = plan;
	if (!callers->ring)
		return;
	return_choice_plan(&callers->choice, plan->needs_exits, plan->needs_return_sites);
	apply_choice(callers);
}

void learned_callers_work(struct learned_callers *callers)
{
	if (!callers->ring)
		return;
	ring_buffer__consume(callers->ring);
	if (callers->dropped_sets != callers->attachments->dropped_sets)
		forget_all_callers(callers);
	callers->dropped_sets = callers->attachments->dropped_sets;
	probe_callers(callers);
	if (callers->wants_review)
		return_choice_review(&callers->choice, call_counts(callers->context), now_ns());
	callers->wants_review = false;
	if (!is_in_force(callers))
		apply_choice(callers);
}
