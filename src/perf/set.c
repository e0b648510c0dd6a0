#include "perf/set.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <sys/ioctl.h>

#include "os/clock.h"
#include "os/cpus.h"
#include "perf/open.h"
#include "os/files.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"
#define SHORTEST_CLOCK_PERIOD_NS 10000

static bool is_hardware(const struct event *event)
{
	return event->type != PERF_TYPE_SOFTWARE;
}

bool event_interrupts(const struct event *event)
{
	return event->is_time || is_hardware(event);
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

uint32_t core_pmu_of(const char *devices, int cpu)
{
	auto_free char *pattern = xasprintf("%s/*/cpus", devices);
	uint32_t type = 0;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc && !type; i++) {
		auto_with(cpu_list_free) struct cpu_list served = {0};
		struct error ignored;

		if (cpu_list_read(found.gl_pathv[i], &served, &ignored) ||
		    !cpu_list_has(&served, cpu))
			continue;

		auto_free char *path = xasprintf("%s/type", dirname(found.gl_pathv[i]));

		type = read_kernel_number(path, 0);
	}
	globfree(&found);
	return type;
}

static struct perf_event_attr attr_of(const struct event *event, int cpu)
{
	struct perf_event_attr attr = {.type = event->type, .config = event->config};
	const uint32_t pmu = is_hardware(event) ? core_pmu_of(PMU_DEVICES, cpu) : 0;

	/* The filter picks the tasks, so the CPU's clock serves for both clocks. */
	if (event->is_time)
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
	if (pmu && event->type == PERF_TYPE_RAW)
		attr.type = pmu;
	else
		attr.config |= (uint64_t)pmu << PERF_PMU_TYPE_SHIFT;
	return attr;
}

static int explain_hardware(const struct event *event, int code, struct error *error)
{
	const bool has_pmu = !access(PMU_DEVICES "/cpu", F_OK) || core_pmu_of(PMU_DEVICES, 0);

	if (!is_hardware(event) || (code != -ENOENT && code != -EOPNOTSUPP && code != -EINVAL))
		return code;
	if (!has_pmu)
		return error_set(error, -EOPNOTSUPP,
				 "%s needs a hardware PMU, and this machine has none, as is usual "
				 "in a virtual machine; use -e cpu-clock",
				 event->name);
	return error_set(error, -EOPNOTSUPP,
			 "this machine's PMU does not offer %s, or has no counter left for it "
			 "beside the other events; use fewer events, or -e cpu-clock",
			 event->name);
}

static int open_member(const struct event *event, bool data, struct perf_site site,
		       struct error *error)
{
	struct perf_event_attr attr = attr_of(event, site.cpu);

	attr.freq = event->frequency != 0;
	attr.sample_period = event->frequency ? event->frequency : event->period;
	attr.sample_type = data ? PERF_SAMPLE_ADDR : 0;
	/* Rules out large PEBS, whose samples would bypass the filter. */
	attr.wakeup_events = 1;
	/* Hardware knows data addresses only when it samples precisely. */
	attr.precise_ip = data && is_hardware(event) ? 2 : 0;
	for (;; attr.precise_ip--) {
		const int fd = perf_open(attr, site, event->name, error);

		if (fd >= 0)
			return fd;
		if (!attr.precise_ip)
			return explain_hardware(event, fd, error);
	}
}

/* From Linux 6.16 the whole group is throttled, and only its leader gets the record. */
static int report_throttling(const struct event_set *set, int ring_fd, struct error *error)
{
	int failed = ioctl(set->enabler_fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd);

	for (size_t i = 0; i < set->member_fds.count && !failed; i++)
		failed = ioctl(set->member_fds.items[i], PERF_EVENT_IOC_SET_OUTPUT, ring_fd);
	return failed ? error_errno(error, "cannot share a ring with the events") : 0;
}

int event_set_open(const struct event_set_spec *spec, const struct channel *channel,
		   struct event_set *set, struct error *error)
{
	const struct perf_event_attr enabler = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	struct perf_site site = perf_on_cpu(channel->cpu, -1);

	*set = (struct event_set){.reserve_fd = -1};
	set->enabler_fd = perf_open(enabler, site, "the enabler event", error);
	if (set->enabler_fd < 0)
		return set->enabler_fd;
	site.group_fd = set->enabler_fd;
	for (size_t i = 0; i < spec->count; i++) {
		const int fd = open_member(&spec->events[i], spec->data, site, error);

		if (fd < 0)
			return fd;
		vec_push(&set->member_fds, fd);
	}
	return report_throttling(set, channel->fd, error);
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

int event_set_try(const struct event_set *set, struct error *error)
{
	struct {
		uint64_t value, enabled, running;
	} times = {0};

	event_set_switch(set, true);
	event_set_switch(set, false);
	if (read(set->enabler_fd, &times, sizeof(times)) < 0)
		return error_errno(error, "cannot read the enabler event");
	if (times.enabled && !times.running)
		return error_set(error, -EBUSY,
				 "the PMU cannot schedule these events together: other users, such "
				 "as the NMI watchdog, hold its counters; use fewer events");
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
	struct perf_event_attr attr = attr_of(event, cpu);

	/* A multiplexed counter is not exact; a pinned one that finds no room reads as EOF. */
	attr.pinned = 1;

	auto_close int fd = perf_open(attr, perf_on_cpu(cpu, -1), event->name, error);
	uint64_t value;

	if (fd < 0)
		return explain_hardware(event, fd, error);
	if (read(fd, &value, sizeof(value)) != sizeof(value))
		return error_set(error, -EBUSY, "the PMU has no counter left for --count %s",
				 event->name);
	return take_fd(&fd);
}
