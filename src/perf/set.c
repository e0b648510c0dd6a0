#include "perf/set.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "os/clock.h"
#include "os/files.h"
#include "os/limits.h"
#include "perf/pmu.h"

#define SHORTEST_CLOCK_PERIOD_NS 10000
#define RUN_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

bool event_interrupts(const struct event *event)
{
	return event->is_time || event_is_hardware(event);
}

uint64_t event_fit_rate(struct event *event)
{
	const uint64_t most =
		read_kernel_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	uint64_t shortest = (NS_PER_S + most - 1) / most;

	if (event->frequency > most)
		return event->frequency = most;
	if (shortest < SHORTEST_CLOCK_PERIOD_NS)
		shortest = SHORTEST_CLOCK_PERIOD_NS;
	if (!event->is_time || event->period >= shortest)
		return 0;
	event->period = shortest;
	return NS_PER_S / shortest;
}

static int open_member(const struct event *event, bool data, struct perf_site site,
		       struct error *error)
{
	struct perf_event_attr attr = {
		.disabled = site.group_fd < 0,
		.read_format = RUN_TIMES,
		.freq = event->frequency != 0,
		.sample_period = event->frequency ? event->frequency : event->period,
		.sample_type = data ? PERF_SAMPLE_ADDR : 0,
		/* Rules out large PEBS, whose samples would bypass the filter. */
		.wakeup_events = 1,
		/* Hardware knows data addresses only when it samples precisely. */
		.precise_ip = data && event_is_hardware(event) ? 2 : 0,
	};

	for (;; attr.precise_ip--) {
		const int fd = pmu_open(event, attr, site, error);

		if (fd >= 0 || !attr.precise_ip)
			return fd;
	}
}

/* The CPU has the event, and would not have it as a member. */
static int explain_refusal(const struct event *event, int code, struct error *error)
{
	if (event_is_hardware(event) && code == -EOPNOTSUPP)
		return error_set(error, code,
				 "this machine's PMU can count %s, but not sample it; use --count, "
				 "or -e cpu-clock",
				 event->name);
	if (event_is_hardware(event) && code == -EINVAL)
		return error_set(error, -EOPNOTSUPP,
				 "the PMU has no counter left for %s beside the other events, or "
				 "refuses its rate; use fewer events, or a longer period",
				 event->name);
	return code;
}

/*
 * From Linux 6.10 the tick adjusts the frequency of a group's leader alone, and ends only its
 * throttling. So a hardware event leads if there is one: *LEADER is its index, or else the count.
 */
static int open_enabler(const struct event_set_spec *spec, struct perf_site site, size_t *leader,
			struct error *error)
{
	const struct perf_event_attr dummy = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};

	for (*leader = 0; *leader < spec->count; ++*leader) {
		const struct event *event = &spec->events[*leader];

		if (!event_is_hardware(event))
			continue;

		const int fd = open_member(event, spec->data, site, error);

		if (fd >= 0)
			return fd;
		if (!pmu_lacks(event, site.cpu))
			return explain_refusal(event, fd, error);
	}
	return perf_open(dummy, site, "the enabler event", error);
}

/* From Linux 6.16 the whole group is throttled, and only its leader gets the record. */
static int report_throttling(const struct event_set *set, size_t leader, int ring_fd,
			     struct error *error)
{
	int failed = ioctl(set->enabler_fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd);

	for (size_t i = 0; i < set->member_fds.count && !failed; i++)
		if (i != leader && set->member_fds.items[i] >= 0)
			failed =
				ioctl(set->member_fds.items[i], PERF_EVENT_IOC_SET_OUTPUT, ring_fd);
	return failed ? error_errno(error, "cannot share a ring with the events") : 0;
}

int event_set_open(const struct event_set_spec *spec, const struct channel *channel,
		   struct event_set *set, struct error *error)
{
	struct perf_site site = perf_on_cpu(channel->cpu, -1);
	size_t leader;

	*set = (struct event_set){.reserve_fd = -1};
	set->enabler_fd = open_enabler(spec, site, &leader, error);
	if (set->enabler_fd < 0)
		return set->enabler_fd;
	site.group_fd = set->enabler_fd;
	for (size_t i = 0; i < spec->count; i++) {
		const struct event *event = &spec->events[i];
		const int fd = i == leader ? fcntl(set->enabler_fd, F_DUPFD_CLOEXEC, 0)
					   : open_member(event, spec->data, site, error);

		if (fd < 0 && i == leader)
			return error_with_remedy(error, -errno, "cannot open %s", event->name);
		if (fd < 0 && !pmu_lacks(event, site.cpu))
			return explain_refusal(event, fd, error);
		vec_push(&set->member_fds, fd < 0 ? -1 : fd);
	}
	return report_throttling(set, leader, channel->fd, error);
}

void event_set_switch(const struct event_set *set, bool on)
{
	ioctl(set->enabler_fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_reserve(struct event_set *set, size_t member)
{
	set->reserve_fd = take_fd(&set->member_fds.items[member]);
	event_set_switch_reserve(set, false);
}

void event_set_switch_reserve(const struct event_set *set, bool on)
{
	ioctl(set->reserve_fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct run_times event_set_take_times(struct event_set *set)
{
	const struct run_times before = set->times;
	struct {
		uint64_t value;
		struct run_times times;
	} reading;

	if (read(set->enabler_fd, &reading, sizeof(reading)) == sizeof(reading))
		set->times = reading.times;
	return (struct run_times){set->times.enabled_ns - before.enabled_ns,
				  set->times.running_ns - before.running_ns};
}

int event_set_try(struct event_set *set, struct error *error)
{
	event_set_switch(set, true);
	event_set_switch(set, false);

	const struct run_times times = event_set_take_times(set);

	if (times.enabled_ns && !times.running_ns)
		return error_set(
			error, -EBUSY,
			"the PMU has no room for the sampled events: --count, or other users "
			"such as perf and the NMI watchdog, hold its counters; use fewer "
			"events");
	return 0;
}

void event_set_drop_members(struct event_set *set)
{
	while (set->member_fds.count)
		cleanup_fd(&set->member_fds.items[--set->member_fds.count]);
	vec_free(&set->member_fds);
}

void event_set_close(struct event_set *set)
{
	/* Members first: one that outlived its leader would start running by itself. */
	event_set_drop_members(set);
	cleanup_fd(&set->reserve_fd);
	cleanup_fd(&set->enabler_fd);
	set->enabler_fd = set->reserve_fd = -1;
}

int counter_open(const struct event *event, int cpu, struct error *error)
{
	/* A multiplexed counter is not exact. */
	const struct perf_event_attr pinned = {.pinned = 1};
	auto_close int fd = pmu_open(event, pinned, perf_on_cpu(cpu, -1), error);

	if (fd >= 0 && !counter_is_running(fd))
		return error_set(error, -EBUSY,
				 "the PMU has no counter left for --count %s; count fewer events, "
				 "or stop its other users",
				 event->name);
	return take_fd(&fd);
}

/* A pinned event that has found no room reads as EOF. */
bool counter_is_running(int fd)
{
	uint64_t value;

	return read(fd, &value, sizeof(value)) == sizeof(value);
}
