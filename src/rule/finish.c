/* Checks a rule's options against each other, and fills in the defaults. */
#include <errno.h>
#include <sys/param.h>

#include "os/clock.h"
#include "base/format.h"
#include "rule/events.h"
#include "rule/rule.h"

#define DEFAULT_TIMEOUT (10 * NS_PER_S)
#define SHORTEST_BEFORE NS_PER_MS
#define LONGEST_BEFORE (300 * NS_PER_S)

static bool has(const struct rule *rule, const char *name)
{
	return rule_get(rule, name);
}

static int refuse(struct error *error, const char *message)
{
	return error_set(error, -EINVAL, "%s", message);
}

static int refuse_two_of(const struct rule *rule, const char *const *names, struct error *error)
{
	const char *first = NULL;

	for (; *names; names++) {
		if (!has(rule, *names))
			continue;
		if (first)
			return error_set(error, -EINVAL,
					 "--%s and --%s exclude each other; keep one", first,
					 *names);
		first = *names;
	}
	return 0;
}

static int check_exclusions(const struct rule *rule, struct error *error)
{
	static const char *const sets[][5] = {
		{"during", "on", "bpf", "manual"}, {"during", "off", "for", "bpf"},
		{"manual", "off", "for"},	   {"label", "bpf", "manual"},
		{"frequency", "period"},	   {"pid", "cgroup", "all"},
	};
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sets) && !err; i++)
		err = refuse_two_of(rule, sets[i], error);
	return err;
}

static int set_default_rule(struct rule *rule, struct error *error)
{
	const int err = rule_set(rule, "during", REQUEST_SPAN, error);

	return err || has(rule, "slower-than") ? err : rule_set(rule, "slower-than", "auto", error);
}

static int finish_shape(struct rule *rule, struct error *error)
{
	bool has_end = has(rule, "off") || has(rule, "for");

	if (has(rule, "on") && !has_end)
		return refuse(error,
			      "--on needs --off PROBE or --for DURATION to close the window");
	if (has_end && !has(rule, "on"))
		return refuse(error, "--off and --for need --on PROBE to open the window");
	if (has(rule, "nest") && !has(rule, "off"))
		return refuse(error, "--nest applies only to --on with --off; spans nest unasked");
	if (rule->has_key && !has(rule, "off"))
		return refuse(error, "--key pairs --on with --off; give both, or drop it");
	if (rule->has_key && has(rule, "count"))
		return refuse(error,
			      "--count counts in a window's one thread, and with --key there "
			      "is none; drop one of them");
	rule->nest |= has(rule, "nest");
	if (has(rule, "for")) {
		rule->shape = SHAPE_FIXED;
		return rule->for_ns ? 0 : refuse(error, "--for must be more than 0, as in 10ms");
	}
	if (has(rule, "manual")) {
		if (has(rule, "scope") && rule->scope != PG_SCOPE_ALL)
			return refuse(error, "--manual opens the whole target; drop --scope");
		rule->shape = SHAPE_MANUAL;
		rule->scope = PG_SCOPE_ALL;
		if (!rule->name)
			return refuse(error, "--manual needs --name NAME, "
					     "by which 'perfgate ctl NAME open' finds the rule");
		return 0;
	}
	if (has(rule, "bpf"))
		rule->shape = SHAPE_BPF;
	else if (!rule->triggers.count)
		return set_default_rule(rule, error);
	return 0;
}

static int finish_target(struct rule *rule, struct error *error)
{
	const bool has_target = has(rule, "pid") || has(rule, "cgroup") || has(rule, "all");

	if (rule->target == TARGET_COMMAND && has_target)
		return refuse(error, "a command is a target of its own; drop -p, --cgroup or -a, "
				     "or drop the command and use -d DURATION");
	if (has(rule, "cgroup"))
		rule->target = TARGET_CGROUP;
	if (has(rule, "all"))
		rule->target = TARGET_ALL;
	if (rule->target == TARGET_NONE)
		return refuse(error, "no target; give --pid PID, --cgroup PATH or --all, "
				     "or to record, -- COMMAND");
	return 0;
}

static bool samples_only_time(const struct rule *rule)
{
	vec_for_each(event, &rule->events)
		if (!event->is_time)
			return false;
	return true;
}

static int finish_events(struct rule *rule, struct error *error)
{
	int err = 0;

	if (!rule->events.count) {
		struct event clock;

		err = event_parse("cpu-clock", &clock, error);
		vec_push(&rule->events, clock);
	}
	vec_for_each(event, &rule->events)
		err = err ?: event_settle_rate(event, rule->frequency, rule->period, error);
	if (err)
		return err;
	rule->data = has(rule, "data");
	if (rule->data && samples_only_time(rule))
		return refuse(error,
			      "--data needs an event that has addresses; add -e page-faults");
	if (rule->pacer != PACER_TIMER)
		return 0;
	if (rule->events.count > 1 || !samples_only_time(rule))
		return refuse(error, "--pacer timer samples one clock and no other event; "
				     "use --pacer ioctl");
	if (rule->scope != PG_SCOPE_THREAD && rule->scope != PG_SCOPE_CPU)
		return refuse(error, "--pacer timer needs --scope thread or cpu, and a trigger; "
				     "use --pacer ioctl");
	return 0;
}

static int finish_times(struct rule *rule, struct error *error)
{
	if (!has(rule, "after") && samples_only_time(rule)) {
		rule->after_ns = rule->slower_than_ns / 5;
		rule->auto_after = rule->auto_threshold;
	}
	if (!has(rule, "timeout") && rule->shape != SHAPE_FIXED && rule->shape != SHAPE_MANUAL)
		rule->timeout_ns = MAX(DEFAULT_TIMEOUT, 2 * rule->slower_than_ns);
	if (rule->baseline && !rule->slower_than_ns)
		return refuse(error, "--baseline needs --slower-than, "
				     "which tells slow windows from typical ones");
	if (has(rule, "before") &&
	    (rule->before_ns < SHORTEST_BEFORE || rule->before_ns > LONGEST_BEFORE))
		return error_set(error, -EINVAL,
				 "--before must be from 1ms to 5min, not %s; 1s suits most uses",
				 rule_get(rule, "before"));

	uint64_t longest = MIN(rule->for_ns ?: PG_NEVER, rule->timeout_ns ?: PG_NEVER);
	const char *bound = longest == rule->for_ns ? "--for" : "--timeout";

	if (rule->slower_than_ns > longest)
		return error_set(
			error, -EINVAL,
			"no window could be kept: %s ends each at %s, before --slower-than", bound,
			format_duration(longest).text);
	if (rule->after_ns >= longest)
		return error_set(error, -EINVAL,
				 "nothing could be sampled: %s ends each window at %s, by --after",
				 bound, format_duration(longest).text);
	return 0;
}

int rule_finish(struct rule *rule, struct error *error)
{
	if (check_exclusions(rule, error) || finish_shape(rule, error) ||
	    finish_events(rule, error) || finish_times(rule, error) || finish_target(rule, error))
		return -EINVAL;
	rule->budget_per_busy_cpu = !has(rule, "budget");
	if (!rule->bpffs)
		rule->bpffs = xstrdup("/sys/fs/bpf");
	return 0;
}
