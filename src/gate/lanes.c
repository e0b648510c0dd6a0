#include "gate/lanes.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/format.h"
#include "os/limits.h"
#include "os/cpus.h"

#define KIB 1024UL
#define MIB (1024 * KIB)

/* Of one CPU's sample ring, and of all together. The other rings follow from it. */
#define RING_SIZE (8 * MIB)
#define LEAN_RING_SIZE (2 * MIB)
#define ALL_RINGS_SIZE (256 * MIB)
#define SMALLEST_RING_SIZE (128 * KIB)

static const struct bpf_map *map_of(const struct object *object, enum lane_channel channel)
{
	const struct bpf_map *const maps[LANE_CHANNELS] = {
		[LANE_STACKS] = object->bpf->maps.pg_events,
		[LANE_NOTES] = object->bpf->maps.pg_notes,
		[LANE_KICK] = object->bpf->maps.pg_irq_works,
		[LANE_BELL] = object->bpf->maps.pg_wakeups,
	};

	return maps[channel];
}

int event_array_store(const struct bpf_map *map, uint32_t index, int fd, struct error *error)
{
	const int status = map ? bpf_map_update_elem(bpf_map__fd(map), &index, &fd, BPF_ANY) : 0;

	return status ? error_with_remedy(error, status, "cannot give an event to BPF") : 0;
}

static int open_user_only(const struct lane *lane, const struct object *object,
			  const struct channel_spec *stacks, struct error *error)
{
	auto_close int fd =
		channel_open_user_only(stacks, lane->cpu, &lane->channels[LANE_STACKS], error);

	return fd < 0 ? fd
		      : event_array_store(object->bpf->maps.pg_events,
					  object->cpu_count + lane->cpu, fd, error);
}

static int open_channels(struct lane *lane, const struct lanes_spec *spec, size_t size,
			 struct error *error)
{
	const struct rule *rule = spec->settings->rule;
	const struct channel_spec channels[LANE_CHANNELS] = {
		[LANE_STACKS] = {.kind = CHANNEL_STACKS,
				 .size = rule->stack_bytes ? size : size / 4,
				 .stack_bytes = rule->stack_bytes},
		[LANE_NOTES] = {.kind = CHANNEL_NOTES, .size = size / 8},
		[LANE_KICK] = {.kind = CHANNEL_SIGNAL, .size = getpagesize()},
		[LANE_BELL] = {.kind = CHANNEL_SIGNAL, .size = getpagesize()},
	};
	int status = 0;

	for (int i = 0; i < LANE_CHANNELS && !status; i++)
		status = channel_open(&channels[i], lane->cpu, &lane->channels[i], error)
				 ?: event_array_store(map_of(spec->object, i), lane->cpu,
						      lane->channels[i].fd, error);
	/* Nobody polls it, and the map keeps it. */
	close(take_fd(&lane->channels[LANE_KICK].fd));
	return status ?: open_user_only(lane, spec->object, &channels[LANE_STACKS], error);
}

static int open_set(struct lane *lane, const struct lanes_spec *spec, struct error *error)
{
	const struct rule *rule = spec->settings->rule;
	const struct event_set_spec set = {spec->settings->events, rule->events.count, rule->data};
	const int filter = bpf_program__fd(spec->object->bpf->progs.pg_filter);
	const int status = event_set_open(&set, lane->cpu, &lane->set, error)
				   ?: event_set_report_throttling(
					      &lane->set, lane->channels[LANE_STACKS].fd, error);
	bool has_hardware = false;

	if (status)
		return status;
	for (size_t i = 0; i < lane->set.count; i++) {
		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = i);
		const int link =
			bpf_link_create(filter, lane->set.member_fds[i], BPF_PERF_EVENT, &options);

		if (link < 0)
			return error_with_remedy(error, link, "cannot filter %s",
						 set.events[i].name);
		vec_push(&lane->filters.fds, link);
		has_hardware |= set.events[i].type != PERF_TYPE_SOFTWARE;
	}
	if (spec->settings->config.has_timer)
		event_set_reserve(&lane->set, spec->settings->config.timer_event);
	/* Their filters' links keep them. */
	event_set_drop_members(&lane->set);
	return has_hardware ? event_set_try(&lane->set, error) : 0;
}

/* The map keeps them alive. */
static int open_counters(const struct lane *lane, const struct lanes_spec *spec,
			 struct error *error)
{
	const struct rule *rule = spec->settings->rule;
	int status = 0;

	for (size_t i = 0; i < rule->counts.count && !status; i++) {
		auto_close int fd = counter_open(&rule->counts.items[i], lane->cpu, error);

		status = fd < 0 ? fd
				: event_array_store(spec->object->bpf->maps.pg_counters,
						    i * spec->object->cpu_count + lane->cpu, fd,
						    error);
	}
	return status;
}

void event_array_remove(const struct bpf_map *map, const struct object *object, int cpu)
{
	for (uint32_t key = cpu; map && key < bpf_map__max_entries(map); key += object->cpu_count)
		bpf_map_delete_elem(bpf_map__fd(map), &key);
}

static void close_lane(struct lane *lane, const struct object *object)
{
	/* Without its filter, a running event would be ungated. */
	event_set_switch(&lane->set, false);
	links_close(&lane->filters);
	event_set_close(&lane->set);
	event_array_remove(object->bpf->maps.pg_counters, object, lane->cpu);
	for (int i = 0; i < LANE_CHANNELS; i++) {
		event_array_remove(map_of(object, i), object, lane->cpu);
		channel_close(&lane->channels[i]);
	}
}

static int add_lane(struct lanes *lanes, const struct lanes_spec *spec, int cpu, size_t size,
		    struct error *error)
{
	struct lane lane = {.cpu = cpu, .set = {.enabler_fd = -1, .reserve_fd = -1}};

	for (int i = 0; i < LANE_CHANNELS; i++)
		lane.channels[i].fd = -1;

	int status = open_channels(&lane, spec, size, error);

	status = status ?: open_set(&lane, spec, error);
	status = status ?: open_counters(&lane, spec, error);
	if (status) {
		close_lane(&lane, spec->object);
		return status;
	}
	for (int i = 0; i < LANE_CHANNELS; i++)
		lanes->mapped_bytes += ring_mapped_bytes(&lane.channels[i].ring);
	vec_push(&lanes->all, lane);
	return 0;
}

static int add_lanes(struct lanes *lanes, const struct lanes_spec *spec,
		     const struct cpu_list *online, size_t size, struct error *error)
{
	vec_for_each(cpu, &online->cpus) {
		const int status = add_lane(lanes, spec, *cpu, size, error);

		if (status == -ENODEV) {
			notify(spec->notifier, "CPU %d is not covered until it is online again",
			       *cpu);
		} else if (status) {
			lanes_close(lanes, spec->object);
			return status;
		}
	}
	return 0;
}

int lanes_open(struct lanes *lanes, const struct lanes_spec *spec, struct error *error)
{
	auto_with(cpu_list_free) struct cpu_list online = {0};
	size_t wanted = spec->lean ? LEAN_RING_SIZE : RING_SIZE;
	int status = cpus_online(&online, error);

	if (status)
		return status;
	while (wanted > SMALLEST_RING_SIZE && wanted * online.cpus.count > ALL_RINGS_SIZE)
		wanted /= 2;

	size_t size = wanted;

	while ((status = add_lanes(lanes, spec, &online, size, error)) == -ENOBUFS &&
	       size > SMALLEST_RING_SIZE)
		size /= 2;
	lanes->ring_size = size;
	if (!status && size < wanted)
		notify(spec->notifier,
		       "the rings take only %s, to fit the limit on locked memory (ulimit -l); "
		       "samples are lost sooner",
		       format_bytes(lanes->mapped_bytes).text);
	return status;
}

void lanes_close(struct lanes *lanes, const struct object *object)
{
	vec_for_each(lane, &lanes->all)
		close_lane(lane, object);
	vec_free(&lanes->all);
	lanes->mapped_bytes = 0;
}
