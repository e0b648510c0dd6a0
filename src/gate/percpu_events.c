#include "gate/percpu_events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/format.h"
#include "os/clock.h"
#include "os/limits.h"
#include "perf/pmu.h"

/* Of the rings of stacks. */
#define ALL_RINGS_SIZE (256UL << 20)
#define SMALLEST_RING_SIZE (128UL << 10)
#define RESERVE_DRIFT_TICKS 73
/* A review interrupts each CPU whose events are running. */
#define REVIEW_PERIOD_NS NS_PER_S

static const struct bpf_map *map_of(const struct gate_object *object, enum rule_output output)
{
	const struct bpf_map *const maps[OUTPUT_COUNT] = {
		[OUTPUT_STACKS] = object->bpf->maps.pg_events,
		[OUTPUT_NOTES] = object->bpf->maps.pg_notes,
		[OUTPUT_IRQ_WORK] = object->bpf->maps.pg_irq_works,
		[OUTPUT_WAKEUP] = object->bpf->maps.pg_wakeups,
	};

	return maps[output];
}

/* The ring's own event is the first row. The map keeps the others. */
static int open_other_rows(const struct channel *stacks, const struct percpu_spec *spec,
			   struct error *error)
{
	const enum pg_stack_take takes = spec->stack_bytes ? PG_TAKE_COUNT : PG_TAKE_COPY;
	int status = 0;

	for (unsigned int row = 1; row < pg_event_row(takes, false) && !status; row++) {
		const enum pg_stack_take take = row / 2;
		const struct channel_spec sharer = {
			.kind = CHANNEL_STACKS,
			.stack_bytes = pg_copy_bytes(spec->stack_bytes, take),
			.no_kernel_chain = row == pg_event_row(take, true),
			.no_user_chain = take != PG_TAKE_CHAIN_TOO,
		};
		auto_close int fd = channel_open_sharer(&sharer, stacks, error);

		status = fd < 0 ? fd
				: object_give_event(spec->object,
						    map_of(spec->object, OUTPUT_STACKS), row,
						    stacks->cpu, fd, error);
	}
	return status;
}

static int open_outputs(struct cpu_events *events, const struct percpu_spec *spec, size_t size,
			struct error *error)
{
	const struct gate_object *object = spec->object;
	const struct channel_spec outputs[OUTPUT_COUNT] = {
		[OUTPUT_STACKS] = {.kind = CHANNEL_STACKS,
				   .size = spec->stack_bytes ? size : size / 4,
				   .stack_bytes = spec->stack_bytes},
		[OUTPUT_NOTES] = {.kind = CHANNEL_NOTES, .size = size / 8},
		[OUTPUT_IRQ_WORK] = {.kind = CHANNEL_SIGNAL, .size = getpagesize()},
		[OUTPUT_WAKEUP] = {.kind = CHANNEL_SIGNAL, .size = getpagesize()},
	};

	for (int i = 0; i < OUTPUT_COUNT; i++) {
		int status = channel_open(&outputs[i], events->cpu, &events->channels[i], error);

		if (!status)
			status = object_give_event(object, map_of(object, i), 0, events->cpu,
						   events->channels[i].fd, error);
		if (status)
			return status;
	}
	/* Nobody polls it, and the map keeps it. */
	close(take_fd(&events->channels[OUTPUT_IRQ_WORK].fd));
	return open_other_rows(&events->channels[OUTPUT_STACKS], spec, error);
}

/* The kernel lowers its limit when the PMU's interrupts are slow, even those of a set's trial. */
static void refit_frequency(struct event *event, struct notifier *notifier)
{
	if (event->frequency && event_fit_rate(event))
		notify(notifier,
		       "the kernel has lowered kernel.perf_event_max_sample_rate, so %s is sampled "
		       "less often, and its samples weigh more",
		       event->name);
}

/* The reserve clock ticks evenly, so it gets a period that drifts through any round one. */
static int open_set(struct cpu_events *events, const struct percpu_spec *spec, struct error *error)
{
	struct event_set_spec sampled = spec->sampled;
	struct event adjusted[PG_MAX_EVENTS];

	sampled.events = memcpy(adjusted, sampled.events, sampled.count * sizeof(*adjusted));
	for (size_t i = 0; i < sampled.count; i++)
		refit_frequency(&adjusted[i], spec->notifier);
	if (spec->reserve >= 0)
		adjusted[spec->reserve].period +=
			adjusted[spec->reserve].period / RESERVE_DRIFT_TICKS;
	return event_set_open(&sampled, &events->channels[OUTPUT_STACKS], &events->set, error);
}

static int open_sampled(struct cpu_events *events, const struct percpu_spec *spec,
			struct error *error)
{
	const int filter = bpf_program__fd(spec->object->bpf->progs.pg_filter);
	struct event_set *set = &events->set;
	const int status = open_set(events, spec, error);

	if (status)
		return status;
	for (size_t i = 0; i < set->member_fds.count; i++) {
		const struct event *event = &spec->sampled.events[i];

		if (set->member_fds.items[i] < 0) {
			events->unsampled |= 1U << i;
			continue;
		}

		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = i);
		const int link =
			bpf_link_create(filter, set->member_fds.items[i], BPF_PERF_EVENT, &options);

		if (link < 0)
			return error_with_remedy(error, link, "cannot filter %s", event->name);
		vec_push(&events->filters.fds, link);
		events->samples_hardware |= event_is_hardware(event);
	}
	if (spec->reserve >= 0)
		event_set_reserve(set, spec->reserve);
	/* Their filters' links keep them. */
	event_set_drop_members(set);
	return events->samples_hardware ? event_set_try(set, error) : 0;
}

/* The map keeps them alive. Where it has none, BPF makes a window's count unknown. */
static int open_counted(struct cpu_events *events, const struct percpu_spec *spec,
			struct error *error)
{
	const struct gate_object *object = spec->object;
	int status = 0;

	for (size_t i = 0; i < spec->counted_count && !status; i++) {
		const struct event *event = &spec->counted[i];
		auto_close int fd = counter_open(event, events->cpu, error);

		if (fd < 0 && !pmu_lacks(event, events->cpu))
			return fd;
		if (fd < 0) {
			events->uncounted |= 1U << i;
			continue;
		}
		status = object_give_event(object, object->bpf->maps.pg_counters, i, events->cpu,
					   fd, error);
		if (event_is_hardware(event))
			events->counter_fds[i] = take_fd(&fd);
	}
	return status;
}

static void review_cpu(struct percpu_events *all, struct cpu_events *events)
{
	for (size_t i = 0; i < PG_MAX_COUNTS; i++)
		if (events->counter_fds[i] >= 0 && !counter_is_running(events->counter_fds[i]))
			notify(all->notifier,
			       NOTICE_CAUTION
			       "another user of the PMU took the counter of --count %s "
			       "on some CPUs, so it is unknown in windows that have run there "
			       "since",
			       all->counted[i].name);
	if (!events->samples_hardware)
		return;

	const struct run_times times = event_set_take_times(&events->set);

	all->pmu_times.enabled_ns += times.enabled_ns;
	all->pmu_times.running_ns += times.running_ns;
	if (times.running_ns >= times.enabled_ns - times.enabled_ns / 100)
		return;
	all->was_multiplexed = true;
	notify(all->notifier, NOTICE_CAUTION
	       "the sampled events were multiplexed with other users of the PMU, so "
	       "samples are missing and totals are too low; stop those users, or use -e cpu-clock "
	       "alone");
}

static void review(struct percpu_events *all)
{
	vec_for_each(events, &all->cpus)
		review_cpu(all, events);
}

void percpu_events_tend(struct percpu_events *all, uint64_t now)
{
	if (now - all->reviewed_at < REVIEW_PERIOD_NS)
		return;
	all->reviewed_at = now;
	review(all);
}

void percpu_events_conclude(struct percpu_events *all)
{
	const struct run_times *times = &all->pmu_times;

	review(all);
	if (all->was_multiplexed && !times->running_ns)
		notify(all->notifier,
		       NOTICE_CAUTION "the sampled events were never scheduled on the PMU");
	else if (all->was_multiplexed)
		notify(all->notifier,
		       "the sampled events were on the PMU for %s of the %s in which they were "
		       "switched on",
		       format_duration(times->running_ns).text,
		       format_duration(times->enabled_ns).text);
}

/* Fails if no CPU has the event, and gives a caution if only some have. */
static int check_coverage(const struct percpu_events *all, const struct event *events, size_t count,
			  bool are_counted, struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		auto_with(cpu_list_free) struct cpu_list lacking = {0};

		vec_for_each(cpu, &all->cpus)
			if ((are_counted ? cpu->uncounted : cpu->unsampled) >> i & 1)
				vec_push(&lacking.cpus, cpu->cpu);
		if (!lacking.cpus.count)
			continue;
		if (lacking.cpus.count == all->cpus.count)
			return pmu_refuse(&events[i], error);

		auto_free char *cores = cores_in_words(PMU_DEVICES, &lacking);

		notify(all->notifier,
		       NOTICE_CAUTION "there is no %s on %s, so %s; keep the target on the other "
				      "CPUs, as with taskset",
		       events[i].name, cores,
		       are_counted ? "its count is unknown in windows that run there"
				   : "what runs there has no samples of it");
	}
	return 0;
}

static void close_cpu(struct cpu_events *events, const struct gate_object *object)
{
	/* Without its filter, a running event would be ungated. */
	event_set_switch(&events->set, false);
	links_close(&events->filters);
	event_set_close(&events->set);
	object_forget_events(object, object->bpf->maps.pg_counters, events->cpu);
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		cleanup_fd(&events->counter_fds[i]);
	for (int i = 0; i < OUTPUT_COUNT; i++) {
		object_forget_events(object, map_of(object, i), events->cpu);
		channel_close(&events->channels[i]);
	}
}

static int add_cpu(struct percpu_events *all, const struct percpu_spec *spec, int cpu,
		   struct error *error)
{
	struct cpu_events events = {.cpu = cpu, .set = {.enabler_fd = -1, .reserve_fd = -1}};

	for (int i = 0; i < OUTPUT_COUNT; i++)
		events.channels[i].fd = -1;
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		events.counter_fds[i] = -1;

	int status = open_outputs(&events, spec, all->ring_size, error);

	/* Counters first: they come first on the PMU, and the set is tried in what they leave. */
	if (!status)
		status = open_counted(&events, spec, error);
	if (!status)
		status = open_sampled(&events, spec, error);
	if (status) {
		close_cpu(&events, spec->object);
		return status;
	}
	for (int i = 0; i < OUTPUT_COUNT; i++)
		all->mapped_bytes += ring_mapped_bytes(&events.channels[i].ring);
	vec_push(&all->cpus, events);
	return 0;
}

static int add_cpus(struct percpu_events *all, const struct percpu_spec *spec,
		    const struct cpu_list *online, struct error *error)
{
	vec_for_each(cpu, &online->cpus) {
		const int status = add_cpu(all, spec, *cpu, error);

		if (status == -ENODEV) {
			notify(spec->notifier, "CPU %d is not covered until it is online again",
			       *cpu);
		} else if (status) {
			percpu_events_close(all, spec->object);
			return status;
		}
	}
	return 0;
}

int percpu_events_open(struct percpu_events *all, const struct percpu_spec *spec,
		       struct error *error)
{
	auto_with(cpu_list_free) struct cpu_list online = {0};
	size_t wanted = spec->ring_size;
	int status = cpus_online(&online, error);

	if (status)
		return status;
	while (wanted > SMALLEST_RING_SIZE && wanted * online.cpus.count > ALL_RINGS_SIZE)
		wanted /= 2;
	all->notifier = spec->notifier;
	all->counted = spec->counted;
	all->ring_size = wanted;
	while ((status = add_cpus(all, spec, &online, error)) == -ENOBUFS &&
	       all->ring_size > SMALLEST_RING_SIZE)
		all->ring_size /= 2;
	if (!status)
		status = check_coverage(all, spec->sampled.events, spec->sampled.count, false,
					error);
	if (!status)
		status = check_coverage(all, spec->counted, spec->counted_count, true, error);
	if (!status && all->ring_size < wanted)
		notify(spec->notifier,
		       "the rings take only %s, to fit the limit on locked memory (ulimit -l); "
		       "samples are lost sooner",
		       format_bytes(all->mapped_bytes).text);
	return status;
}

void percpu_events_close(struct percpu_events *all, const struct gate_object *object)
{
	review(all);
	vec_for_each(events, &all->cpus)
		close_cpu(events, object);
	vec_free(&all->cpus);
	all->mapped_bytes = 0;
}
