#include "recorder/fitting.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "probe/target_runtimes.h"

/* A default is not worth the time that a whole machine would take. */
#define PROCESSES_FOR_DEFAULTS 16

static int fit_pause(struct fitted_rule *fitted, const struct target_runtimes *runtimes,
		     struct notifier *notifier, struct error *error)
{
	vec_for_each(runtime, &runtimes->all) {
		if (!runtime->pause.count)
			continue;
		fitted->rule.triggers = fitted->pause = runtime->pause;
		fitted->rule.shape = runtime->shape;
		runtime->pause = (struct trigger_list){0};
		if (runtimes->all.count > 1)
			notify(notifier,
			       "the target has several runtimes; gc means %s, as in %s, and misses "
			       "those without it",
			       fitted->pause.items[0].text, runtime->build->name);
		return 0;
	}
	if (!runtimes->all.count)
		return error_set(error, -EINVAL,
				 "gc: the target runs no Python, JVM, Go or Node; if it starts one "
				 "later, give that process to --pid");

	auto_free char *lack = target_runtime_lack(&runtimes->all.items[0]);

	return error_set(error, -EINVAL, "gc: %s", lack);
}

int rule_fit(const struct rule *rule, const struct target *target, const char *command,
	     struct notifier *notifier, struct fitted_rule *fitted, struct error *error)
{
	const struct trigger *first = rule->triggers.count ? rule->triggers.items : NULL;
	const bool is_gc = first && first->probe->kind == PROBE_PAUSE;
	const bool has_default_copy = !rule_get(rule, "stacks");
	auto_with(target_runtimes_free) struct target_runtimes runtimes = {0};
	auto_with(pid_list_free) struct pid_list list = {0};

	fitted->rule = *rule;
	if (!is_gc && !has_default_copy)
		return 0;
	if (!command)
		target_list(target, &list);

	const struct probe_target processes = {
		.pids = list.pids.items,
		.pid_count = MIN(list.pids.count, is_gc ? SIZE_MAX : PROCESSES_FOR_DEFAULTS),
		.command = command};
	const struct runtime_query query = {is_gc, is_gc ? first->text + strlen(GC_SPAN) : ""};
	const int status = target_runtimes_find(&processes, query, &runtimes, error);

	vec_for_each(runtime, &runtimes.all)
		if (has_default_copy && !runtime->build->refusal)
			fitted->rule.stack_bytes =
				MAX(fitted->rule.stack_bytes, runtime->build->ops->stack_bytes);
	if (!is_gc)
		return 0;
	if (status == -ENOENT)
		return error_set(error, status,
				 "gc: the target has no process yet to tell its runtime by");
	return status ? error_prefix(error, status, GC_SPAN)
		      : fit_pause(fitted, &runtimes, notifier, error);
}

void fitted_rule_free(struct fitted_rule *fitted)
{
	triggers_free(&fitted->pause);
}
