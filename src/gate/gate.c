#include "gate/gate.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>

#include "attach/attacher.h"
#include "attach/program_loader.h"
#include "gate/before.h"
#include "gate/budget.h"
#include "gate/labels.h"
#include "gate/matching.h"
#include "gate/pacer.h"
#include "gate/pins.h"
#include "gate/requests.h"
#include "gate/user_commands.h"
#include "gate/sweep.h"
#include "os/clock.h"
#include "os/cpus.h"
#include "os/kernel_version.h"
#include "os/kallsyms.h"
#include "os/limits.h"
#include "probe/resolve.h"

struct gate {
	struct gate_spec spec;

	/* In the order of the stages that make them. */
	struct user_object *user; /* or NULL */
	bool user_probes;	  /* it has probes in user code */
	struct plan *plan;	  /* until the attacher takes it */
	bool wakes_tracker;
	struct pins *pins; /* or NULL */
	struct gate_settings settings;
	struct gate_object object;
	struct sweeper sweeper;
	struct gate_labels *labels;
	struct user_commands *commands; /* of the user's object */
	struct before_clocks *before;	/* or NULL */
	struct percpu_events events;
	struct gate_rings rings;
	struct pacer_thread *pacer; /* NULL while there are no events */
	struct request_hooks requests;
	struct attacher *attacher;

	struct budget budget;
	uint64_t detaches;
	struct pg_enabler enabler; /* as of the last poll */
	struct pg_counts polled;
	struct pg_counts totalled;
	uint64_t quiet_until;
};

static int read_user_object(struct gate *gate, struct error *error)
{
	const char *path = gate->spec.rule->bpf_object;
	const int status =
		path ? user_object_open(path, gate->spec.notifier, &gate->user, error) : 0;

	gate->user_probes = gate->user && user_object_probes_user_code(gate->user);
	return status;
}

static int plan_probes(struct gate *gate, struct error *error)
{
	auto_with(pid_list_free) struct pid_list list = {0};

	if (!gate->spec.command_path)
		target_list(gate->spec.target, &list);

	const struct probe_target target = {.pids = list.pids.items,
					    .pid_count = list.pids.count,
					    .command = gate->spec.command_path,
					    .may_wait = target_is_pattern(gate->spec.target)};
	const int status = plan_resolve(gate->spec.rule, &target, &gate->plan, error);

	if (status)
		return status;
	vec_for_each(notice, &gate->plan->notices)
		notify(gate->spec.notifier, "%s", *notice);
	gate->wakes_tracker = plan_is_per_process(gate->plan);
	return 0;
}

static int claim_name(struct gate *gate, struct error *error)
{
	const struct rule *rule = gate->spec.rule;

	return rule->name ? pins_claim(rule->bpffs, rule->name, &gate->pins, error) : 0;
}

static int derive_settings(struct gate *gate, struct error *error)
{
	const int cpu_count = libbpf_num_possible_cpus();
	const struct surroundings surroundings = {
		.cpu_count = cpu_count,
		.thread_capacity = gate->spec.thread_capacity,
		.in_pid_namespace = gate->spec.in_pid_namespace,
		.has_tickless_cpus = some_cpus_are_tickless(),
		.is_real_time = kernel_is_real_time(),
		.hides_kernel_symbols = !kallsyms_shows_addresses(),
		.user_flips_switches = gate->user && user_object_flips_switches(gate->user),
	};

	if (cpu_count < 0)
		return error_with_remedy(error, cpu_count, "cannot count the CPUs in /sys");

	const int status = settings_derive(gate->spec.rule, gate->plan, &surroundings,
					   gate->spec.notifier, &gate->settings, error);

	matching_configure(gate->spec.rule, gate->spec.target, gate->plan, &gate->settings.config);
	return status;
}

static int load_programs(struct gate *gate, struct error *error)
{
	gate->sweeper = (struct sweeper){
		.object = &gate->object,
		.lifetime_ns = gate->settings.config.lifetime_ns,
		.drain = gate->spec.drain,
		.context = gate->spec.context,
	};
	return object_open(&gate->object, &gate->settings, gate->plan, gate->spec.target->cgroup_fd,
			   error);
}

static int open_labels(struct gate *gate, struct error *error)
{
	return gate_labels_open(&gate->object, gate->spec.rule, &gate->labels, error);
}

static int load_user_object(struct gate *gate, struct error *error)
{
	return gate->user ? user_commands_open(&gate->object, gate->user, &gate->commands, error)
			  : 0;
}

static int open_before(struct gate *gate, struct error *error)
{
	return before_open(&gate->object, gate->spec.rule, gate->spec.notifier, &gate->before,
			   error);
}

static int fill_target(struct gate *gate, struct error *error)
{
	if (gate->settings.config.target != PG_TARGET_PIDS)
		return 0;

	const int members = bpf_map__fd(gate->object.bpf->maps.pg_targets);
	const int status = target_fill(gate->spec.target, members, error);

	for (uint32_t pid, *at = NULL; !bpf_map_get_next_key(members, at, &pid); at = &pid)
		gate->object.bpf->bss->pid_cells[pid % PG_PID_CELLS] = 1;
	return status;
}

static int fill_patterns(struct gate *gate, struct error *error)
{
	return matching_fill(&gate->object, gate->spec.rule, gate->spec.target, gate->spec.notifier,
			     error);
}

static int attach_request_hooks(struct gate *gate, struct error *error)
{
	if (gate->spec.rule->shape != SHAPE_REQUEST)
		return 0;
	return request_hooks_open(&gate->requests, &gate->object, &gate->plan->request,
				  gate->spec.notifier, error);
}

static int attach_probes(struct gate *gate, struct error *error)
{
	struct attach_context context = {
		.rule = gate->spec.rule,
		.target = gate->spec.target,
		.notifier = gate->spec.notifier,
		.user = gate->user,
	};

	object_attach_context(&gate->object, &gate->settings, &context);
	return attacher_start(&context, take(gate->plan), &gate->attacher, error);
}

static int pin_maps(struct gate *gate, struct error *error)
{
	const struct pg_bpf *bpf = gate->object.bpf;
	const struct pinned_maps maps = {
		.enabler = bpf_map__fd(bpf->maps.pg_enabler),
		.windows = bpf_map__fd(bpf->maps.pg_windows),
		.stats = bpf_map__fd(bpf->maps.pg_stats),
		.events = bpf_map__fd(bpf->maps.pg_events),
	};
	struct pg_stats *stats = gate->object.stats;

	stats->owner_pid = getpid();
	stats->slower_than_ns = gate->spec.rule->slower_than_ns;
	stats->threshold_is_auto = gate->spec.rule->auto_threshold;
	stats->started_ns = gate->object.shared->armed_at = now_ns();
	stats->mapped_bytes = gate->rings.mapped_bytes;
	snprintf(stats->pacer, sizeof(stats->pacer), "%s", pacer_name(gate->settings.pacer));
	return gate->pins ? pins_publish(gate->pins, &maps, error) : 0;
}

int gate_open(const struct gate_spec *spec, struct gate **out, struct gate_choices *choices,
	      struct error *error)
{
	static int (*const stages[])(struct gate *, struct error *) = {
		read_user_object, plan_probes,	 claim_name,	   derive_settings,
		load_programs,	  open_labels,	 load_user_object, open_before,
		fill_target,	  fill_patterns, gate_map,	   attach_request_hooks,
		attach_probes,	  pin_maps,
	};
	struct gate *gate = xcalloc(1, sizeof(*gate));

	gate->spec = *spec;
	program_loader_register();
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		const int status = stages[i](gate, error);

		if (status) {
			gate_close(gate);
			return status;
		}
	}
	*choices = (struct gate_choices){gate->settings.pacer, gate->settings.events,
					 bpf_map__fd(gate->object.bpf->maps.pg_runtimes)};
	*out = gate;
	return 0;
}

void gate_start(struct gate *gate)
{
	gate->budget = budget_start(gate->spec.rule, gate->spec.target, now_ns());
	gate->budget.thins = gate->object.bpf->rodata->config.threadless;
	before_start(gate->before);
}

void gate_close(struct gate *gate)
{
	if (!gate)
		return;
	budget_stop(&gate->budget);
	attacher_stop(gate->attacher);
	request_hooks_detach(&gate->requests);
	gate_unmap(gate);
	before_close(gate->before);
	user_commands_close(gate->commands);
	user_object_close(gate->user);
	gate_labels_close(gate->labels);
	object_close(&gate->object);
	pins_release(gate->pins);
	if (gate->plan)
		plan_free(gate->plan);
	links_wait();
	free(gate);
}

int gate_map(struct gate *gate, struct error *error)
{
	const struct rule *rule = gate->spec.rule;
	const struct pg_config *config = &gate->settings.config;
	const struct percpu_spec spec = {
		.object = &gate->object,
		.notifier = gate->spec.notifier,
		.ring_size = gate->spec.ring_size,
		.stack_bytes = rule->stack_bytes,
		.sampled = {gate->settings.events, rule->events.count, rule->data},
		.reserve = config->has_timer ? (int)config->timer_event : -1,
		.counted = rule->counts.items,
		.counted_count = rule->counts.count,
	};
	int status = percpu_events_open(&gate->events, &spec, error);

	if (!status)
		status = before_map(gate->before, &gate->events, error);
	if (!status)
		status = pacer_start(&gate->object, config, &gate->events, gate->spec.notifier,
				     &gate->pacer, error);
	if (status) {
		gate_unmap(gate);
		return status;
	}
	vec_for_each(cpu, &gate->events.cpus) {
		vec_push(&gate->rings.channels, &cpu->channels[OUTPUT_STACKS]);
		vec_push(&gate->rings.channels, &cpu->channels[OUTPUT_NOTES]);
		gate->sweeper.ring_size = cpu->channels[OUTPUT_NOTES].ring.size;
	}
	gate->rings.size = gate->events.ring_size;
	gate->rings.mapped_bytes = gate->events.mapped_bytes;
	return 0;
}

void gate_unmap(struct gate *gate)
{
	/* With no pacer it is not mapped, and the object may not be loaded. */
	for (unsigned int cpu = 0; gate->pacer && cpu < gate->object.cpu_count; cpu++)
		object_forget_events(&gate->object, gate->object.bpf->maps.pg_tracker, (int)cpu);
	pacer_stop(take(gate->pacer));
	before_unmap(gate->before);
	percpu_events_close(&gate->events, &gate->object);
	vec_free(&gate->rings.channels);
	gate->rings.mapped_bytes = gate->sweeper.ring_size = 0;
}

const struct gate_rings *gate_rings(const struct gate *gate)
{
	return &gate->rings;
}

struct before_clocks *gate_before(const struct gate *gate)
{
	return gate->before;
}

int gate_announce_arrivals(struct gate *gate, uint32_t id, const struct channel *channels,
			   size_t count, struct error *error)
{
	const struct gate_object *object = &gate->object;
	const struct target *target = gate->spec.target;
	struct stat cgroup = {0};
	int status = 0;

	if (target->cgroup_fd >= 0 && fstat(target->cgroup_fd, &cgroup))
		return error_errno(error, "cannot identify the cgroup");
	object->bpf->bss->tracking = (struct pg_tracking){
		.rule = id, .wakes_tracker = gate->wakes_tracker, .cgroup_id = cgroup.st_ino};
	for (const struct channel *at = channels; at < channels + count && !status; at++)
		status = object_give_event(object, object->bpf->maps.pg_tracker,
					   at->kind == CHANNEL_SIGNAL, at->cpu, at->fd, error);
	return status;
}

static void set_armed(struct gate *gate, bool armed)
{
	WRITE_ONCE(gate->object.shared->armed, armed);
	if (gate->commands)
		user_commands_listen(gate->commands, armed);
}

void gate_attach(struct gate *gate)
{
	struct error error;

	attacher_want(gate->attacher, true);
	if (request_hooks_attach(&gate->requests, &error))
		notify(gate->spec.notifier, NOTICE_CAUTION "%s", error.text);
}

bool gate_is_attached(struct gate *gate)
{
	return attacher_is_attached(gate->attacher);
}

bool gate_is_outgrown(struct gate *gate)
{
	return attacher_is_outgrown(gate->attacher);
}

void gate_arm(struct gate *gate)
{
	request_hooks_arm(&gate->requests, now_ns());
	set_armed(gate, true);
}

void gate_detach(struct gate *gate)
{
	set_armed(gate, false);
	attacher_want(gate->attacher, false);
	request_hooks_detach(&gate->requests);
}

void gate_track(struct gate *gate, const struct tracking *change)
{
	attacher_tell(gate->attacher, change);
}

void gate_end_windows(struct gate *gate)
{
	set_armed(gate, false);
	sweep_all(&gate->sweeper, PG_END_STOP);
}

void gate_conclude(struct gate *gate)
{
	request_hooks_conclude(&gate->requests);
	percpu_events_conclude(&gate->events);
}

void gate_abandon_windows(struct gate *gate)
{
	if (gate->enabler.mode == PG_AUTO)
		sweep_all(&gate->sweeper, PG_END_ABANDONED);
}

static struct pg_counts read_counts(const struct gate *gate)
{
	struct pg_counts counts = object_counts(&gate->object);

	if (gate->commands)
		user_commands_count(gate->commands, &counts);
	return counts;
}

/* A write to the pinned enabler runs no program, so it is polled. */
static struct pg_enabler read_enabler(const struct gate *gate)
{
	return (struct pg_enabler){READ_ONCE(gate->object.enabler->mode),
				   READ_ONCE(gate->object.enabler->paused) != 0};
}

static bool is_steered(const struct gate *gate, struct pg_enabler now)
{
	return now.mode != gate->enabler.mode || now.paused != gate->enabler.paused;
}

static bool is_busy(const struct gate *gate, const struct pg_counts *counts)
{
	return counts->opened != counts->ended ||
	       memcmp(counts, &gate->totalled, sizeof(*counts)) != 0;
}

bool gate_has_news(const struct gate *gate)
{
	const struct pg_counts counts = read_counts(gate);

	return is_steered(gate, read_enabler(gate)) || is_busy(gate, &counts);
}

struct gate_news gate_poll(struct gate *gate)
{
	const struct pg_enabler now = read_enabler(gate);
	const bool steered = is_steered(gate, now);

	gate->enabler = now;
	gate->polled = read_counts(gate);
	if (gate->polled.ended == gate->totalled.ended)
		gate->quiet_until = now_ns();
	if (steered && now.mode > PG_CLOSED)
		notify(gate->spec.notifier,
		       "the enabler's mode is not 0, 1 or 2, so the gate stays closed");
	return (struct gate_news){
		.steered = steered,
		.paused = now.paused,
		.busy = is_busy(gate, &gate->polled),
	};
}

void gate_obey_mode(struct gate *gate)
{
	sweep_close_manual(&gate->sweeper);
	/* Triggers may have opened some since the write that took the gate from them. */
	if (gate->enabler.mode != PG_AUTO)
		sweep_all(&gate->sweeper, PG_END_STOP);
	if (gate->enabler.mode == PG_OPEN && gate->pacer)
		sweep_open_manual(&gate->sweeper);
}

static struct spending spending_so_far(const struct gate *gate, const struct pg_counts *counts)
{
	const bool traps = gate->settings.config.probes_user_code || gate->user_probes;
	const enum hit_kind hit = traps ? HIT_IN_USER_CODE : HIT_IN_KERNEL;
	const struct costs costs = costs_known();
	struct spending spent = spending_of(
		counts, costs, gate->spec.rule->shape == SHAPE_REQUEST ? HIT_OF_REQUEST : hit);

	spent.online_cpus = gate->events.cpus.count;
	if (gate->settings.ticks_everywhere)
		spent.spread_sampling_ns = counts->ticks * costs.tick_ns;
	/* Shedding windows does not stop its clocks. */
	spent.spread_probes_ns = before_ticks(gate->before) * costs.tick_ns;
	spent.probes_ns += before_cost_ns(gate->before);
	return spent;
}

enum gate_spending gate_review_budget(struct gate *gate, uint64_t now)
{
	struct budget *budget = &gate->budget;
	const enum pg_budget level_before = budget->level;
	const uint32_t stride_before = budget->stride;
	const bool detach_before = budget->detach;

	budget_review(budget, spending_so_far(gate, &gate->polled), now);
	if (budget->stride != stride_before)
		WRITE_ONCE(gate->object.shared->following.budget_stride, budget->stride);
	if (budget->stride > 1 && stride_before == 1)
		notify(gate->spec.notifier,
		       "to stay within %s, samples are taken less often at times, and weigh more",
		       budget->description);
	if (budget->level != level_before)
		WRITE_ONCE(gate->object.shared->budget, budget->level);
	if (budget->level != PG_BUDGET_OK && level_before == PG_BUDGET_OK)
		notify(gate->spec.notifier,
		       "%s is used up at times: windows then go unsampled; --budget none lifts it",
		       budget->description);
	if (budget->detach && !detach_before) {
		gate->detaches++;
		notify(gate->spec.notifier,
		       "the probes alone cost more than %s at times: they are then detached for a "
		       "while, and see no windows",
		       budget->description);
	}
	if (budget->detach)
		return GATE_MUST_DETACH;
	return budget->level == PG_BUDGET_OK ? GATE_WITHIN_BUDGET : GATE_SHEDDING;
}

void gate_tend(struct gate *gate, uint64_t now)
{
	if (gate->commands)
		user_commands_tend(gate->commands);
	request_hooks_tend(&gate->requests, now);
	percpu_events_tend(&gate->events, now);
	sweep_overdue(&gate->sweeper, gate->polled.opened != gate->polled.ended, now);
	gate_labels_tend(gate->labels, &gate->polled, now);
	if (gate->pacer)
		pacer_tend(gate->pacer,
			   gate->budget.level != PG_BUDGET_OK && gate->enabler.mode != PG_OPEN,
			   now);
}

void gate_acknowledge(struct gate *gate)
{
	gate->object.stats->obeyed = gate->enabler;
}

void gate_totals(struct gate *gate, struct gate_totals *totals)
{
	const struct pg_counts counts = read_counts(gate);
	const struct spending spent = spending_so_far(gate, &counts);

	gate->totalled = counts;
	*totals = (struct gate_totals){
		.quiet_until = gate->quiet_until,
		.open_windows = counts.opened > counts.ended ? counts.opened - counts.ended : 0,
		.threshold = gate_labels_threshold(gate->labels),
		.counters.value =
			{
				[COUNTER_WINDOWS_TOO_FAST] = counts.too_fast,
				[COUNTER_WINDOWS_OVER_LIMIT] = counts.over_limit,
				[COUNTER_WINDOWS_OVER_BUDGET] = counts.over_budget,
				[COUNTER_WINDOWS_LOST] = counts.windows_lost,
				[COUNTER_STRAY_CLOSES] = counts.stray_closes,
				[COUNTER_SAMPLES_LOST] = counts.samples_lost,
				[COUNTER_WAITS_LOST] = counts.waits_lost,
				[COUNTER_SWITCHES_UNREPORTED] = counts.switches_unreported,
				[COUNTER_TRIGGERS_MISSED] = object_missed(&gate->object),
				[COUNTER_READS_FAILED] = counts.reads_failed,
				[COUNTER_PROCESSES_LOST] = counts.processes_lost,
				[COUNTER_DETACHES] = gate->detaches,
				[COUNTER_PROBE_HITS] = counts.probe_hits,
				[COUNTER_TICKS] = counts.ticks + before_ticks(gate->before),
				[COUNTER_COST_NS] = spent.probes_ns + spent.sampling_ns,
			},
	};
	attacher_count(gate->attacher, &totals->counters);
	request_hooks_count(&gate->requests, &totals->counters, &totals->traffic);
	object_count_triggers(&gate->object, totals->hits, totals->matches);
	object_read_histogram(&gate->object, &totals->histogram);
}

struct period gate_take_gap(struct gate *gate, uint64_t now)
{
	struct pg_following *following = &gate->object.shared->following;
	const uint64_t untold_from = READ_ONCE(following->untold_from);
	struct period gap = {0};

	if (READ_ONCE(following->lost_from)) {
		gap.from = __atomic_exchange_n(&following->lost_from, 0, __ATOMIC_SEQ_CST);
		gap.until = READ_ONCE(following->lost_until);
	}
	if (untold_from)
		gap = (struct period){gap.from && gap.from < untold_from ? gap.from : untold_from,
				      gap.until > now ? gap.until : now};
	return gap;
}

void gate_take_labels(struct gate *gate, struct label_batch *batch)
{
	gate_labels_take(gate->labels, batch);
}

uint64_t gate_kept_windows(const struct gate *gate)
{
	return READ_ONCE(gate->object.shared->kept);
}

void gate_publish(struct gate *gate, const struct counters *counters, uint64_t open_windows)
{
	struct pg_stats *stats = gate->object.stats;

	stats->mapped_bytes = gate->rings.mapped_bytes;
	stats->open_windows = open_windows;
	stats->slower_than_ns = gate_labels_threshold(gate->labels).slower_than_ns;
	stats->windows_seen = counters_windows_seen(counters);
#define X(id, name, is_loss, help) stats->name = counters->value[COUNTER_##id];
	COUNTERS(X)
#undef X
}
