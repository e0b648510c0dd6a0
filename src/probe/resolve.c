#include "probe/resolve.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "elf/binary.h"
#include "probe/holders.h"
#include "probe/kprobe.h"
#include "probe/request.h"
#include "probe/tracepoint.h"
#include "probe/uprobe.h"
#include "probe/usdt.h"
#include "probe/variables.h"

/* A larger target has surely forked. */
#define MAX_PROCESSES_ASKED 64

/* A probe is either in the kernel, or in each of the target's files that holds it. */
static const struct family_planner {
	int (*plan_in_kernel)(struct planner *planner);
	int (*plan_in_file)(struct planner *planner, struct binary *binary);
} families[] = {
	[PROBE_TRACEPOINT] = {.plan_in_kernel = plan_tracepoint},
	[PROBE_SYSCALL_ENTRY] = {.plan_in_kernel = plan_syscall},
	[PROBE_SYSCALL_EXIT] = {.plan_in_kernel = plan_syscall},
	[PROBE_KPROBE] = {.plan_in_kernel = plan_kprobe},
	[PROBE_KRETPROBE] = {.plan_in_kernel = plan_kprobe},
	[PROBE_REQUEST] = {.plan_in_kernel = plan_request},
	[PROBE_USDT] = {.plan_in_file = plan_usdt},
	[PROBE_UPROBE] = {.plan_in_file = plan_uprobe},
	[PROBE_URETPROBE] = {.plan_in_file = plan_uprobe},
};

static bool forks_if_program(struct binary *binary, void *context)
{
	bool *may_fork = context;

	*may_fork |= !binary_is_library(binary) && binary_may_fork(binary);
	return true;
}

static void ask_about_forks(struct planner *planner, const struct binary *library)
{
	bool *may_fork = &planner->plan->target_may_fork;
	const struct file_query query = {.fits = forks_if_program, .context = may_fork};
	auto_with(binaries_free) struct binaries programs = {};
	struct error ignored;

	*may_fork |= planner->target->pid_count > MAX_PROCESSES_ASKED || binary_may_fork(library);
	if (!*may_fork)
		search_find(&planner->search, &query, &programs, &ignored);
}

static int plan_trigger(struct planner *planner)
{
	const struct family_planner *family = &families[planner->trigger->probe->kind];
	auto_with(binaries_free) struct binaries holders = {};

	if (family->plan_in_kernel)
		return family->plan_in_kernel(planner);

	int err = holders_find(planner, &holders);

	for (size_t i = 0; !err && i < holders.all.count; i++) {
		err = family->plan_in_file(planner, holders.all.items[i]);
		if (!err && binary_is_library(holders.all.items[i]))
			ask_about_forks(planner, holders.all.items[i]);
	}
	return err;
}

static void await_binary(struct planner *planner)
{
	const char *binary = planner->trigger->probe->binary;

	planner->plan->is_pending = true;
	if (planner->target->earlier)
		return;
	if (binary)
		planner_notice(planner,
			       "no process of the target has %s yet; it is probed once one has",
			       binary);
	else
		planner_notice(
			planner,
			"the target has no process yet; its programs are probed as they start");
}

/* Before there is a file to look at. A copy of a C function has a dot too, and ends in a number. */
static bool names_go_functions(const struct rule *rule)
{
	vec_for_each(trigger, &rule->triggers) {
		const char *dot = strrchr(trigger->probe->name, '.');

		if (!dot || isdigit((unsigned char)dot[1]) || strstr(trigger->probe->name, "::"))
			return false;
	}
	return true;
}

/* A pair that closes outside Go code could not know whose window it ends. */
static int choose_goroutines(const struct rule *rule, struct plan *plan, struct error *error)
{
	size_t in_go = 0;

	vec_for_each(place, &plan->places)
		in_go += place->is_in_go;
	if (rule->shape == SHAPE_FUNCTION && in_go && in_go < plan->places.count)
		return error_set(error, -EINVAL,
				 "%.300s is in Go code and in other code; name one binary",
				 rule->triggers.items->text);
	if (rule->shape == SHAPE_FUNCTION && in_go && rule->counts.count)
		return error_set(error, -EINVAL,
				 "--count follows a thread, and a goroutine may change threads; "
				 "leave it out");

	const bool is_go = plan->places.count ? in_go == plan->places.count
					      : plan->is_pending && names_go_functions(rule);

	plan->by_goroutine = is_go && !rule->has_key && !rule->counts.count &&
			     (rule->shape == SHAPE_FUNCTION || rule->shape == SHAPE_PAIR);
	return 0;
}

int plan_resolve(const struct rule *rule, const struct probe_target *target, struct plan **plan,
		 struct error *error)
{
	auto_with(planner_free) struct planner planner = planner_new(rule, target, error);

	if (target->earlier)
		variables_inherit(planner.plan, target->earlier, &planner.search);
	vec_for_each(trigger, &rule->triggers) {
		planner.trigger = trigger;

		int err = plan_trigger(&planner);

		if (err == -ENOENT && target->may_wait &&
		    families[trigger->probe->kind].plan_in_file) {
			await_binary(&planner);
			continue;
		}
		if (err)
			return error_prefix(error, err, "%.300s", trigger->text);
	}

	const int err = choose_goroutines(rule, planner.plan, error);

	if (!err)
		*plan = take(planner.plan);
	return err;
}

bool plan_is_stale(struct plan *plan, const struct rule *rule, const struct probe_target *target)
{
	auto_with(search_free) struct file_search search = {.target = target};

	for (size_t i = 0; i < rule->triggers.count; i++) {
		struct probe_spec *probe = rule->triggers.items[i].probe;

		if (families[probe->kind].plan_in_file && holders_grew(&search, plan, i, probe))
			return true;
	}
	return variables_have_new_files(plan, &search);
}
