#include "gate/settings.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/param.h>

#include "arch/registers.h"
#include "attach/features.h"
#include "model/epochs.h"
#include "os/clock.h"
#include "perf/set.h"
#include "probe/values.h"
#include "rule/trigger.h"

#define FEWEST_REQUEST_SLOTS 16384
#define LONGEST_BRIEF_WAIT_NS (200 * NS_PER_US)
/* Long enough that the pacer's thread misses little of it. */
#define LONG_SWITCH_NS NS_PER_MS

/* Returns them as a list, or NULL if there are none. */
static char *triggers_on_pacer_path(const struct rule *rule, const struct plan *plan)
{
	char *list = NULL;

	vec_for_each(place, &plan->places) {
		/* A span's two places have one name. */
		if (!place->on_pacer_path || (list && rule->shape == SHAPE_KERNEL))
			continue;

		auto_free char *before = list;

		list = xasprintf("%s%s%s", before ? before : "", before ? ", " : "",
				 rule->triggers.items[place->trigger].text);
	}
	return list;
}

static enum pacer cheapest_pacer(const struct rule *rule, bool interrupts, bool suits_timer)
{
	if (!interrupts)
		return PACER_ALWAYS;
	if (rule->events.count == 1 && rule->events.items[0].is_time &&
	    (rule->scope == PG_SCOPE_THREAD || rule->scope == PG_SCOPE_CPU) && suits_timer)
		return PACER_TIMER;
	return PACER_IOCTL;
}

/* Other events interrupt only where there is work, and a user's program picks its own scopes. */
static bool ticks_everywhere(const struct rule *rule, enum pacer pacer)
{
	const bool is_wide = rule->shape != SHAPE_BPF &&
			     (rule->scope == PG_SCOPE_PROCESS || rule->scope == PG_SCOPE_ALL);

	vec_for_each(event, &rule->events)
		if (event_interrupts(event) && !event->is_time)
			return false;
	return is_wide || pacer == PACER_ALWAYS;
}

static int choose_pacer(const struct rule *rule, const struct plan *plan,
			const struct surroundings *surroundings, struct notifier *notifier,
			struct gate_settings *settings, struct error *error)
{
	static const enum pg_pacer in_kernel[] = {
		[PACER_IOCTL] = PG_PACER_IOCTL,
		[PACER_TIMER] = PG_PACER_TIMER,
		[PACER_ALWAYS] = PG_PACER_ALWAYS,
	};
	struct pg_config *config = &settings->config;
	/* The timer can fire on the wrong CPU of a tickless set, and its frames are cut by name. */
	const bool suits_timer = !surroundings->has_tickless_cpus &&
				 !surroundings->hides_kernel_symbols && !surroundings->is_real_time;
	const bool is_auto = rule->pacer == PACER_AUTO;
	auto_free char *hazard = triggers_on_pacer_path(rule, plan);
	enum pacer pacer =
		is_auto ? cheapest_pacer(rule, config->interrupt_events, suits_timer) : rule->pacer;

	if (hazard && !is_auto && pacer != PACER_ALWAYS)
		return error_set(error, -EINVAL,
				 "the %s pacer could hang the kernel, so use --pacer always: its "
				 "own code can fire %s",
				 pacer_name(pacer), hazard);
	if (pacer == PACER_TIMER && surroundings->is_real_time)
		return error_set(error, -EOPNOTSUPP,
				 "the timer pacer needs BPF timers, which a real-time kernel "
				 "(PREEMPT_RT) does not allow; use --pacer auto or ioctl");
	if (hazard) {
		pacer = PACER_ALWAYS;
		notify(notifier,
		       "events run all the time, and waits have no stacks, because nothing may be "
		       "woken from %s",
		       hazard);
	} else if (is_auto && pacer != PACER_ALWAYS && surroundings->user_flips_switches &&
		   rule->slower_than_ns < LONG_SWITCH_NS) {
		pacer = PACER_ALWAYS;
		notify(notifier,
		       "a switch may be on for less time than it takes to start the events, so "
		       "they run all the time (--pacer always); for windows of a millisecond or "
		       "more, --pacer ioctl costs nothing between them");
	}
	settings->pacer = pacer;
	settings->ticks_everywhere = ticks_everywhere(rule, pacer);
	config->pacer = in_kernel[pacer];
	/* A perf clock ticks evenly and so falls into step with periodic work. The timer does not.
	 */
	config->has_timer =
		pacer == PACER_TIMER || (pacer == PACER_IOCTL && is_auto && suits_timer &&
					 settings->events[config->timer_event].is_time);
	config->may_wake = !hazard;
	return 0;
}

static void fit_events(const struct rule *rule, struct gate_settings *settings,
		       struct notifier *notifier)
{
	struct pg_config *config = &settings->config;

	config->stack_bytes = rule->stack_bytes;
	config->period_ns = LONGEST_BRIEF_WAIT_NS;
	for (size_t i = 0; i < rule->events.count; i++) {
		struct event *event = &settings->events[i];

		*event = rule->events.items[i];

		const uint64_t lowered = event_fit_rate(event);

		if (lowered)
			notify(notifier,
			       "%s is sampled at %llu Hz, the most that the kernel allows "
			       "(kernel.perf_event_max_sample_rate)",
			       event->name, (unsigned long long)lowered);
		config->interrupt_events |= (unsigned int)event_interrupts(event) << i;
		if (event->is_time) {
			config->period_ns = event->period;
			config->timer_event = i;
		}
	}
	config->brief_wait_ns = config->period_ns < LONGEST_BRIEF_WAIT_NS ? config->period_ns
									  : LONGEST_BRIEF_WAIT_NS;
}

static enum pg_count_source count_source(const struct event *event)
{
	if (event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_CONTEXT_SWITCHES)
		return PG_FROM_SWITCHES;
	return event->is_time ? PG_FROM_CLOCK : PG_FROM_COUNTER;
}

static bool can_be_raw(const struct plan *plan, const struct place *place, bool needs_values)
{
	if (place->kind != PLACE_TRACEPOINT || !place->is_raw || place->terms.count || needs_values)
		return false;
	/* Triggers on the same tracepoint share a program, which runs them in order. */
	vec_for_each(other, &plan->places)
		if (other != place && other->kind == PLACE_TRACEPOINT &&
		    other->tracepoint_id == place->tracepoint_id)
			return false;
	return true;
}

static void survey_places(const struct rule *rule, struct gate_settings *settings,
			  const struct plan *plan)
{
	struct pg_config *config = &settings->config;
	size_t raw = 0;

	config->user_probes = plan->places.count > 0 || plan->is_pending;
	config->probes_user_code = plan->is_pending;
	/* A new build can need what this plan does not, so these follow the rule. */
	vec_for_each(trigger, &rule->triggers) {
		config->has_conditions |= trigger->probe->condition != NULL;
		config->keys_span_processes &= probe_is_kernels_own(trigger->probe);
		config->follows_calls |= trigger->probe->kind == PROBE_URETPROBE;
	}
	vec_for_each(place, &plan->places) {
		const bool opens = rule->triggers.items[place->trigger].role == TRIGGER_OPEN;

		config->probes_user_code |= place_is_in_user_code(place);
		config->user_probes &= place_is_in_user_code(place);
		if (raw < PG_RAW_PROGRAMS &&
		    can_be_raw(plan, place, (opens && rule->label) || rule->has_key)) {
			settings->raw_tracepoints[raw] = place->tracepoint_id;
			config->raw[raw++] = (struct pg_raw_trigger){place->trigger, opens};
		}
	}
}

int settings_raw_program(const struct gate_settings *settings, const struct place *place)
{
	for (int i = 0; i < PG_RAW_PROGRAMS && place->kind == PLACE_TRACEPOINT; i++)
		if (settings->raw_tracepoints[i] == place->tracepoint_id)
			return i;
	return -1;
}

static bool is_register_argument(const struct pg_operand *operand)
{
	if (operand->source == PG_SOURCE_CONTEXT)
		return argument_in_register(operand->base) >= 0;
	return operand->source != PG_SOURCE_KERNEL_MEMORY;
}

/* Unlike a kretprobe, fexit has no limit on concurrent calls. It sees only register arguments. */
static bool trampolines_may_serve(const struct rule *rule, const struct plan *plan)
{
	bool may = rule->shape == SHAPE_KERNEL && plan->places.count == 2;

	vec_for_each(place, &plan->places) {
		may &= is_register_argument(&place->label);
		vec_for_each(term, &place->terms)
			may &= is_register_argument(&term->operand);
	}
	return may;
}

static enum pg_target target_of(const struct rule *rule)
{
	if (rule->target == TARGET_ALL)
		return PG_TARGET_ALL;
	return rule->target == TARGET_CGROUP ? PG_TARGET_CGROUP : PG_TARGET_PIDS;
}

static enum pg_nesting nesting_of(const struct rule *rule)
{
	switch (rule->shape) {
	case SHAPE_FIXED:
		return PG_NEST_IGNORE;
	case SHAPE_FUNCTION:
		return PG_NEST_USER_FRAME;
	case SHAPE_KERNEL:
		return PG_NEST_KERNEL_FRAME;
	case SHAPE_BPF:
		return PG_NEST_COUNT;
	default:
		return rule->nest ? PG_NEST_COUNT : PG_NEST_ABANDON;
	}
}

static int fit_requests(const struct rule *rule, struct pg_config *config, struct error *error)
{
	const struct trigger *trigger = rule->triggers.items;
	const struct socket_features *features = socket_features();

	config->knows_sockets_by_address = !features->tracepoints && !features->trampolines;
	if (config->knows_sockets_by_address && !KERNEL_MAY_LACK_TRAMPOLINES)
		return error_set(
			error, -EOPNOTSUPP,
			"--during request needs Linux 6.3, or an older one that allows "
			"fentry programs, with BTF; use --during func:NAME or --during loop");
	config->threadless = true;
	config->has_label = true;
	config->has_own_label = rule->label && !expression_reads(rule->label, "label");
	config->request_capacity = MAX(2 * config->thread_capacity, FEWEST_REQUEST_SLOTS);
	if (config->has_own_label || trigger_reads(rule, trigger, "label") ||
	    trigger_reads(rule, trigger, "comm"))
		config->request_filter = PG_FILTER_REQUESTS;
	else if (trigger->probe->condition)
		config->request_filter = PG_FILTER_LISTENERS;
	return 0;
}

int settings_derive(const struct rule *rule, const struct plan *plan,
		    const struct surroundings *surroundings, struct notifier *notifier,
		    struct gate_settings *settings, struct error *error)
{
	const bool fixed = rule->shape == SHAPE_FIXED &&
			   !(rule->timeout_ns && rule->timeout_ns < rule->for_ns);
	const bool is_keyed = rule->has_key || plan->by_goroutine;

	*settings = (struct gate_settings){.by_goroutine = plan->by_goroutine};
	settings->config = (struct pg_config){
		.target = target_of(rule),
		.nesting = nesting_of(rule),
		.scope = rule->scope,
		.deadline_end = fixed ? PG_END_CLOSE : PG_END_TIMEOUT,
		.self_pid = getpid(),
		.cpu_count = surroundings->cpu_count,
		.thread_capacity = surroundings->thread_capacity,
		.in_pid_namespace = surroundings->in_pid_namespace,
		.count_count = rule->counts.count,
		.baseline = rule->baseline,
		.has_label = rule->label != NULL,
		.counts_strays = rule->shape == SHAPE_PAIR || rule->shape == SHAPE_BPF,
		.has_user_object = rule->shape == SHAPE_BPF,
		.slower_than_ns = rule->slower_than_ns,
		.after_ns = rule->after_ns,
		.auto_threshold = rule->auto_threshold,
		.has_key = is_keyed,
		.keys_span_processes = rule->has_key,
		.threadless = is_keyed && rule->scope == PG_SCOPE_THREAD,
		.lifetime_ns = fixed ? rule->for_ns : rule->timeout_ns,
		.before_epoch_bits = before_epoch_bits(rule->before_ns),
		.max_windows = rule->max_windows,
		.limit_count = rule->limit_count < UINT32_MAX ? rule->limit_count : UINT32_MAX,
		.limit_ns = rule->limit_ns ? rule->limit_ns : 1,
	};
	for (size_t i = 0; i < rule->counts.count; i++)
		settings->config.count_sources[i] = count_source(&rule->counts.items[i]);
	fit_events(rule, settings, notifier);
	survey_places(rule, settings, plan);
	settings->may_use_trampolines = trampolines_may_serve(rule, plan);

	const int status =
		rule->shape == SHAPE_REQUEST ? fit_requests(rule, &settings->config, error) : 0;

	return status ?: choose_pacer(rule, plan, surroundings, notifier, settings, error);
}
