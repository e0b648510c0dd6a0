#include "gate/gate.h"

#include <string.h>

#include "os/clock.h"
#include "os/limits.h"
#include "gate/user_commands.h"
#include "probe/resolve.h"

/* Threads with a window at once. */
#define THREAD_CAPACITY 16384
#define LEAN_THREAD_CAPACITY 4096

static int resolve(struct gate *gate, const struct gate_options *options, struct plan **plan,
		   struct error *error)
{
	auto_with(pid_list_free) struct pid_list list = {0};

	if (!options->command_path)
		target_list(&gate->target, &list);

	const struct probe_target target = {.pids = list.pids.items,
					    .pid_count = list.pids.count,
					    .command = options->command_path};
	const int status = plan_resolve(options->rule, &target, plan, error);

	if (status)
		return status;
	vec_for_each(notice, &(*plan)->notices)
		notify(options->notifier, "%s", *notice);
	vec_for_each(place, &(*plan)->places)
		gate->probes_user_code |= place_is_in_user_code(place);
	return 0;
}

static int open_user_object(struct gate *gate, const struct gate_options *options,
			    struct error *error)
{
	const char *path = options->rule->bpf_object;
	const int status = path ? user_object_open(path, options->notifier, &gate->user, error) : 0;

	if (gate->user)
		gate->probes_user_code = user_object_probes_user_code(gate->user);
	return status;
}

static int load(struct gate *gate, const struct gate_options *options, const struct plan *plan,
		bool in_pid_namespace, struct error *error)
{
	struct pg_config *config = &gate->settings.config;
	const int cpu_count = libbpf_num_possible_cpus();
	int status = settings_derive(options->rule, plan, machine_inspect(), options->notifier,
				     &gate->settings, error);

	if (status)
		return status;
	if (cpu_count < 0)
		return error_with_remedy(error, cpu_count, "cannot count the CPUs in /sys");
	if (gate->user && user_object_flips_switches(gate->user))
		settings_suit_switches(&gate->settings, options->notifier);
	config->cpu_count = cpu_count;
	config->thread_capacity = options->lean ? LEAN_THREAD_CAPACITY : THREAD_CAPACITY;
	config->in_pid_namespace = in_pid_namespace;
	status = object_open(&gate->object, &gate->settings, plan, gate->target.cgroup_fd, error);
	if (!status && gate->user)
		status = user_commands_open(&gate->object, gate->user, &gate->commands, error);
	if (!status && config->target == PG_TARGET_PIDS)
		status = target_fill(&gate->target, bpf_map__fd(gate->object.bpf->maps.pg_targets),
				     error);
	return status;
}

static int attach(struct gate *gate, const struct gate_options *options, struct plan *plan,
		  struct error *error)
{
	struct attach_context context = {
		.rule = options->rule,
		.target = &gate->target,
		.notifier = options->notifier,
		.user = gate->user,
	};

	object_attach_context(&gate->object, &gate->settings, &context);
	return attacher_start(&context, plan, &gate->attacher, error);
}

static int pin(const struct gate *gate, struct error *error)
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
	stats->started_ns = gate->object.shared->armed_at = now_ns();
	stats->mapped_bytes = gate->lanes.mapped_bytes;
	snprintf(stats->pacer, sizeof(stats->pacer), "%s", pacer_name(gate->settings.pacer));
	return gate->pins ? pins_publish(gate->pins, &maps, error) : 0;
}

int gate_open(struct gate *gate, const struct gate_options *options, struct error *error)
{
	const struct rule *rule = options->rule;
	struct plan *plan = NULL;
	bool in_pid_namespace = false;
	int status = require_tracing_privileges(error);

	status = status ?: pid_namespace_check(&in_pid_namespace, error);
	status = status
			 ?: target_open(rule, options->command_pid, options->command_path,
					&gate->target, error);
	status = status ?: open_user_object(gate, options, error);
	status = status ?: resolve(gate, options, &plan, error);
	if (status)
		return status;

	gate->lanes_spec = (struct lanes_spec){
		.object = &gate->object,
		.settings = &gate->settings,
		.notifier = options->notifier,
		.lean = options->lean,
		.prompt_tracking = plan_is_per_process(plan),
	};
	status = rule->name ? pins_claim(rule->bpffs, rule->name, &gate->pins, error) : 0;
	status = status ?: load(gate, options, plan, in_pid_namespace, error);
	status = status ?: gate_map(gate, error);
	status = status ?: attach(gate, options, take(plan), error);
	if (plan)
		plan_free(plan);
	return status ?: pin(gate, error);
}

void gate_close(struct gate *gate)
{
	attacher_stop(gate->attacher);
	gate_unmap(gate);
	user_commands_close(gate->commands);
	user_object_close(gate->user);
	object_close(&gate->object);
	pins_release(gate->pins);
	target_close(&gate->target);
	links_wait();
}

void gate_arm(const struct gate *gate, bool armed)
{
	WRITE_ONCE(gate->object.shared->armed, armed);
	if (gate->commands)
		user_commands_listen(gate->commands, armed);
}

void gate_tend(const struct gate *gate)
{
	if (gate->commands)
		user_commands_tend(gate->commands);
}

int gate_map(struct gate *gate, struct error *error)
{
	int status = lanes_open(&gate->lanes, &gate->lanes_spec, error);

	status = status
			 ?: pacer_start(&gate->object, &gate->settings, &gate->lanes,
					gate->lanes_spec.notifier, &gate->pacer, error);
	if (status)
		gate_unmap(gate);
	return status;
}

void gate_unmap(struct gate *gate)
{
	pacer_stop(take(gate->pacer));
	lanes_close(&gate->lanes, &gate->object);
}

static void add_words(uint64_t *sums, __u64 *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sums[i] += READ_ONCE(words[i]);
}

struct pg_counts gate_counts(const struct gate *gate)
{
	uint64_t sums[sizeof(struct pg_counts) / sizeof(uint64_t)] = {0};
	struct pg_counts counts;

	for (unsigned int cpu = 0; cpu < gate->object.cpu_count; cpu++)
		add_words(sums, (__u64 *)&gate->object.cpus[cpu].counts, ARRAY_SIZE(sums));
	memcpy(&counts, sums, sizeof(counts));
	if (gate->commands)
		user_commands_count(gate->commands, &counts);
	return counts;
}

struct spending gate_spending(const struct gate *gate, const struct pg_counts *counts)
{
	return spending_of(counts, costs_known(), gate->probes_user_code);
}

static void add_cpu(struct gate_totals *totals, struct pg_cpu *cpu, struct pg_histogram *histogram)
{
	const uint64_t max_ns = __atomic_exchange_n(&histogram->max_ns, 0, __ATOMIC_RELAXED);

	add_words(totals->hits, cpu->rejects, PG_MAX_TRIGGERS);
	add_words(totals->hits, cpu->matches, PG_MAX_TRIGGERS);
	add_words(totals->matches, cpu->matches, PG_MAX_TRIGGERS);
	add_words(totals->histogram.buckets, histogram->buckets, PG_BUCKETS);
	totals->histogram.sum_ns += READ_ONCE(histogram->sum_ns);
	if (max_ns > totals->histogram.max_ns)
		totals->histogram.max_ns = max_ns;
}

void gate_totals(const struct gate *gate, struct gate_totals *totals)
{
	const struct pg_counts counts = gate_counts(gate);
	const struct spending spent = gate_spending(gate, &counts);

	*totals = (struct gate_totals){
		.open_windows = counts.opened > counts.ended ? counts.opened - counts.ended : 0,
		.counters.value =
			{
				[COUNTER_WINDOWS_TOO_FAST] = counts.too_fast,
				[COUNTER_WINDOWS_OVER_LIMIT] = counts.over_limit,
				[COUNTER_WINDOWS_OVER_BUDGET] = counts.over_budget,
				[COUNTER_WINDOWS_LOST] = counts.windows_lost,
				[COUNTER_STRAY_CLOSES] = counts.stray_closes,
				[COUNTER_SAMPLES_LOST] = counts.samples_lost,
				[COUNTER_WAITS_LOST] = counts.waits_lost,
				[COUNTER_TRIGGERS_MISSED] = object_missed(&gate->object),
				[COUNTER_READS_FAILED] = counts.reads_failed,
				[COUNTER_PROCESSES_LOST] = counts.processes_lost,
				[COUNTER_PROBE_HITS] = counts.probe_hits,
				[COUNTER_TICKS] = counts.ticks,
				[COUNTER_COST_NS] = spent.probes_ns + spent.sampling_ns,
			},
	};
	attacher_count(gate->attacher, &totals->counters);
	for (unsigned int cpu = 0; cpu < gate->object.cpu_count; cpu++)
		add_cpu(totals, &gate->object.cpus[cpu], &gate->object.histograms[cpu]);
}

void gate_publish(const struct gate *gate, const struct counters *counters, uint64_t open_windows)
{
	struct pg_stats *stats = gate->object.stats;

	stats->mapped_bytes = gate->lanes.mapped_bytes;
	stats->open_windows = open_windows;
	stats->windows_seen = counters_windows_seen(counters);
#define X(id, name, is_loss, help) stats->name = counters->value[COUNTER_##id];
	COUNTERS(X)
#undef X
}
