/* Places in a program's functions: where a call begins, and the ways to catch its return. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "probe/arch.h"
#include "probe/hazards.h"
#include "probe/ifunc.h"
#include "probe/planner.h"

/* Enough to tell whether a notice on the fallback concerns the user. */
#define MAX_PROCESSES_ASKED 4

bool wants_return(const struct planner *planner)
{
	return planner->rule->shape == SHAPE_FUNCTION ||
	       planner->trigger->probe->kind == PROBE_URETPROBE;
}

int refuse_go(struct planner *planner, const char *path)
{
	return error_set(
		planner->error, -EINVAL,
		"%s is a Go program: Go moves stacks, so a return probe would crash it, and "
		"a goroutine may return on another thread; use --on uprobe:... with --for, or "
		"with --off uprobe:... and --scope process",
		path);
}

/* Those of any uprobe, so that two triggers on one function agree on where it begins. */
static unsigned int arguments_in_use(const struct rule *rule)
{
	unsigned int arguments = 0;

	vec_for_each(trigger, &rule->triggers)
		if (trigger->probe->kind == PROBE_UPROBE)
			arguments |= trigger_arguments(rule, trigger);
	return arguments;
}

static bool is_any_process_unsafe(const struct probe_target *target)
{
	if (target->command)
		return !return_probe_is_safe_for(target->command);
	for (size_t i = 0; i < target->pid_count && i < MAX_PROCESSES_ASKED; i++)
		if (!return_probe_is_safe_in(target->pids[i]))
			return true;
	return false;
}

static void describe_returns(struct planner *planner, const struct returns *returns,
			     const char *hazard)
{
	const char *name = planner->trigger->probe->name;
	size_t stepped = 0;
	size_t jumps = 0;

	vec_for_each(site, &returns->all) {
		stepped += site->single_stepped;
		jumps += site->is_jump;
	}
	planner_notice(planner, "%s is probed at its return instructions (%zu), because %s%s", name,
		       returns->all.count, hazard,
		       stepped ? "; the kernel single-steps them, "
				 "which costs up to ten times as much as a return probe"
			       : "");
	if (jumps)
		planner_notice(planner,
			       "%s can end by jumping to a function that is not followed; "
			       "such a call counts as returned at the jump%s",
			       name,
			       trigger_reads(planner->rule, planner->trigger, "retval")
				       ? ", where retval is not yet set"
				       : "");
}

static int add_return_sites(struct planner *planner, struct binary *binary,
			    const struct returns *returns, enum place_use use,
			    const struct values *values)
{
	vec_for_each(site, &returns->all) {
		struct place place = {
			.kind = PLACE_UPROBE,
			.use = use,
			.single_stepped = site->single_stepped,
			.frame_offset = site->frame_offset,
		};

		for (size_t i = 0; i < site->guard_count; i++)
			vec_push(&place.terms, site->guards[i]);

		int err = planner_add_at(planner, binary, site->address, place, values);

		if (err)
			return err;
	}
	return 0;
}

static int add_returns(struct planner *planner, struct binary *binary,
		       const struct function *function, const struct entry_site *entry)
{
	const char *name = planner->trigger->probe->name;
	const char *hazard = return_probe_hazard(binary, function->symbol);
	enum place_use use = hazard ? USE_ALWAYS : USE_IF_RETURN_PROBE_UNSAFE;
	auto_with(values_free) struct values values = {};
	auto_with(returns_free) struct returns returns = {
		.are_matched = planner->rule->shape == SHAPE_FUNCTION,
		.need_value = trigger_reads(planner->rule, planner->trigger, "retval"),
	};
	const char *problem = arch_find_returns(binary, function, entry, &returns);
	struct place place = {
		.kind = PLACE_URETPROBE,
		.use = USE_IF_RETURN_PROBE_SAFE,
		.single_stepped = entry->single_stepped,
		.frame_offset = RETURN_PROBE_FRAME_OFFSET,
	};

	arch_return_values(PG_POINTER_USER_TEXT, &values);

	int err = hazard ? 0 : planner_add_at(planner, binary, entry->address, place, &values);

	if (err)
		return err;
	if (!hazard && is_any_process_unsafe(planner->target))
		hazard = "the target has a runtime, such as C++'s, that a return probe could crash";
	if (problem && hazard)
		return error_set(planner->error, -EINVAL,
				 "no return probe is safe here, because %s, and %s; "
				 "use --on uprobe:... with --off or --for",
				 hazard, problem);
	if (problem) {
		planner_notice(planner,
			       "%s: %s, "
			       "so its return is missed once a process loads a C++ or Rust runtime",
			       name, problem);
		return 0;
	}
	if (!returns.all.count)
		planner_notice(planner, "%s never returns", name);
	else if (hazard)
		describe_returns(planner, &returns, hazard);
	return add_return_sites(planner, binary, &returns, use, &values);
}

static int add_function(struct planner *planner, struct binary *binary,
			const struct function *function)
{
	auto_with(values_free) struct values values = {};

	if (wants_return(planner) &&
	    (is_cold_part(function->symbol) || function->code.start == binary->header.e_entry))
		return error_set(
			planner->error, -EINVAL,
			"this code is jumped to, not called, so it has no return to catch; "
			"name a whole function");

	struct entry_site entry =
		arch_find_entry(binary, function, arguments_in_use(planner->rule));

	if (planner->trigger->probe->kind == PROBE_URETPROBE)
		return add_returns(planner, binary, function, &entry);
	if (entry.starts_loop)
		planner_notice(planner,
			       "%s begins with a loop, so its entry probe fires at every turn",
			       planner->trigger->probe->name);
	arch_entry_values(&entry, PG_POINTER_USER_TEXT, &values);
	return planner_add_at(
		planner, binary, entry.address,
		(struct place){.kind = PLACE_UPROBE, .single_stepped = entry.single_stepped},
		&values);
}

static int add_implementations(struct planner *planner, struct binary *binary,
			       const struct function *resolver)
{
	auto_with(functions_free) struct functions found = {};
	bool is_chosen = ifunc_resolve(&planner->search, binary, resolver, &found);
	int err = 0;

	if (!found.all.count)
		return error_set(
			planner->error, -EINVAL,
			"this is an indirect function (IFUNC), and no process has chosen its "
			"implementation yet; name the implementation");
	if (!is_chosen && found.all.count > 1)
		planner_notice(
			planner,
			"%s chooses among %zu implementations when it is loaded; all are probed",
			resolver->symbol, found.all.count);
	vec_for_each(function, &found.all)
		err = err ?: add_function(planner, binary, function);
	return err;
}

int plan_function(struct planner *planner, struct binary *binary)
{
	const char *name = planner->trigger->probe->name;
	auto_with(functions_free) struct functions found = {};

	if (wants_return(planner) && binary_is_go(binary))
		return refuse_go(planner, binary->path);

	int err = functions_find(binary, name, &found, planner->error);

	if (err)
		return err;

	auto_free char *copy = text_escape(found.all.items->symbol, NULL);

	if (found.are_clones && trigger_arguments(planner->rule, planner->trigger) &&
	    (strstr(copy, ".isra.") || strstr(copy, ".constprop.")))
		return error_set(planner->error, -EINVAL,
				 "the compiler left only %s, whose arguments may differ from the "
				 "source's; name that to use them anyway",
				 copy);
	if (found.all.count > 1)
		planner_notice(planner, "%zu functions in %s are named %s; all are probed",
			       found.all.count, binary->path, name);
	if (found.left_out)
		planner_notice(planner, "some callers of %s use the copy %s, which is not probed",
			       name, found.left_out);
	vec_for_each(function, &found.all)
		if (!err)
			err = function->is_ifunc ? add_implementations(planner, binary, function)
						 : add_function(planner, binary, function);
	return err;
}
