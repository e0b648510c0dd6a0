#include "gate/percpu_events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/format.h"
#include "os/cpus.h"
#include "os/limits.h"

/* Of the rings of stacks. */
#define ALL_RINGS_SIZE (256UL << 20)
#define SMALLEST_RING_SIZE (128UL << 10)
#define RESERVE_DRIFT_TICKS 73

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

	auto_close int fd = channel_open_user_only(&outputs[OUTPUT_STACKS],
						   &events->channels[OUTPUT_STACKS], error);

	if (fd < 0)
		return fd;
	return object_give_event(object, map_of(object, OUTPUT_STACKS), 1, events->cpu, fd, error);
}

/* The reserve clock ticks evenly, so it gets a period that drifts through any round one. */
static int open_set(struct cpu_events *events, const struct percpu_spec *spec, struct error *error)
{
	struct event_set_spec sampled = spec->sampled;
	struct event adjusted[PG_MAX_EVENTS];

	sampled.events = memcpy(adjusted, sampled.events, sampled.count * sizeof(*adjusted));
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
	bool has_hardware = false;

	if (status)
		return status;
	for (size_t i = 0; i < set->member_fds.count; i++) {
		const struct event *event = &spec->sampled.events[i];
		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = i);
		const int link =
			bpf_link_create(filter, set->member_fds.items[i], BPF_PERF_EVENT, &options);

		if (link < 0)
			return error_with_remedy(error, link, "cannot filter %s", event->name);
		vec_push(&events->filters.fds, link);
		has_hardware |= event->type != PERF_TYPE_SOFTWARE;
	}
	if (spec->reserve >= 0)
		event_set_reserve(set, spec->reserve);
	/* Their filters' links keep them. */
	event_set_drop_members(set);
	return has_hardware ? event_set_try(set, error) : 0;
}

/* The map keeps them alive. */
static int open_counted(int cpu, const struct percpu_spec *spec, struct error *error)
{
	const struct gate_object *object = spec->object;
	int status = 0;

	for (size_t i = 0; i < spec->counted_count && !status; i++) {
		auto_close int fd = counter_open(&spec->counted[i], cpu, error);

		if (fd < 0)
			return fd;
		status =
			object_give_event(object, object->bpf->maps.pg_counters, i, cpu, fd, error);
	}
	return status;
}

static void close_cpu(struct cpu_events *events, const struct gate_object *object)
{
	/* Without its filter, a running event would be ungated. */
	event_set_switch(&events->set, false);
	links_close(&events->filters);
	event_set_close(&events->set);
	object_forget_events(object, object->bpf->maps.pg_counters, events->cpu);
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

	int status = open_outputs(&events, spec, all->ring_size, error);

	if (!status)
		status = open_sampled(&events, spec, error);
	if (!status)
		status = open_counted(cpu, spec, error);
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
	all->ring_size = wanted;
	while ((status = add_cpus(all, spec, &online, error)) == -ENOBUFS &&
	       all->ring_size > SMALLEST_RING_SIZE)
		all->ring_size /= 2;
	if (!status && all->ring_size < wanted)
		notify(spec->notifier,
		       "the rings take only %s, to fit the limit on locked memory (ulimit -l); "
		       "samples are lost sooner",
		       format_bytes(all->mapped_bytes).text);
	return status;
}

void percpu_events_close(struct percpu_events *all, const struct gate_object *object)
{
	vec_for_each(events, &all->cpus)
		close_cpu(events, object);
	vec_free(&all->cpus);
	all->mapped_bytes = 0;
}
