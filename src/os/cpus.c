#include "os/cpus.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/map.h"
#include "os/clock.h"
#include "os/files.h"

#define ONLINE_PATH "/sys/devices/system/cpu/online"
#define MAX_CPU 65535
#define SHORTEST_SUSPEND_NS (10 * (int64_t)NS_PER_MS)

int cpu_list_read(const char *path, struct cpu_list *list, struct error *error)
{
	auto_fclose FILE *file = fopen(path, "re");
	auto_free char *line = NULL;
	size_t size = 0;

	if (!file || getline(&line, &size, file) < 0)
		return error_errno(error, "cannot read %s", path);
	for (char *at = line, *end; *at && *at != '\n'; at = end + (*end == ',')) {
		const long first = strtol(at, &end, 10);
		const long last = *end == '-' ? strtol(end + 1, &end, 10) : first;

		if (end == at || first < 0 || last > MAX_CPU)
			return error_set(error, -EINVAL, "%s is not a list of CPUs", path);
		for (long cpu = first; cpu <= last; cpu++)
			vec_push(&list->cpus, (int)cpu);
	}
	return 0;
}

bool cpu_list_has(const struct cpu_list *list, int cpu)
{
	vec_for_each(member, &list->cpus)
		if (*member == cpu)
			return true;
	return false;
}

void cpu_list_free(struct cpu_list *list)
{
	vec_free(&list->cpus);
}

int cpus_online(struct cpu_list *list, struct error *error)
{
	return cpu_list_read(ONLINE_PATH, list, error);
}

int cpus_allowed(void)
{
	cpu_set_t allowed;

	return sched_getaffinity(0, sizeof(allowed), &allowed) ? (int)sysconf(_SC_NPROCESSORS_ONLN)
							       : CPU_COUNT(&allowed);
}

bool some_cpus_are_tickless(void)
{
	auto_with(cpu_list_free) struct cpu_list tickless = {0};
	struct error absent;

	cpu_list_read("/sys/devices/system/cpu/nohz_full", &tickless, &absent);
	return tickless.cpus.count > 0;
}

uint64_t cpus_busy_time(void)
{
	/* user, nice, system, idle, iowait, irq, softirq */
	static const bool is_busy[] = {true, true, true, false, false, true, true};
	char text[512];
	char *at = text + strlen("cpu");
	uint64_t ticks = 0;

	if (!read_kernel_text(text, sizeof(text), "/proc/stat"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(is_busy); i++)
		ticks += is_busy[i] * strtoull(at, &at, 10);
	return ticks_to_ns(ticks);
}

long runnable_threads(void)
{
	char text[128];

	read_kernel_text(text, sizeof(text), "/proc/loadavg");

	const char *slash = strchr(text, '/');
	const char *space = slash ? memrchr(text, ' ', slash - text) : NULL;

	return space ? strtol(space, NULL, 10) : 0;
}

/* Each takes all CPUs but one offline and back, unannounced, and so may one that fails. */
static bool has_suspended(struct hotplug *hotplug)
{
	const struct hotplug before = *hotplug;
	/* Hibernation has no count. A pause between these readings only makes this less. */
	const int64_t boottime = (int64_t)clock_ns(CLOCK_BOOTTIME);
	const int64_t slept_ns = boottime - (int64_t)clock_ns(CLOCK_MONOTONIC);

	hotplug->slept_ns = MAX(slept_ns, before.slept_ns);
	hotplug->failed_suspends =
		read_kernel_number("/sys/power/suspend_stats/fail", before.failed_suspends);
	return hotplug->slept_ns > before.slept_ns + SHORTEST_SUSPEND_NS ||
	       hotplug->failed_suspends != before.failed_suspends;
}

void hotplug_open(struct hotplug *hotplug)
{
	const struct sockaddr_nl kernel_events = {.nl_family = AF_NETLINK, .nl_groups = 1};
	auto_close int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				   NETLINK_KOBJECT_UEVENT);

	*hotplug = (struct hotplug){.list_fd = open(ONLINE_PATH, O_RDONLY | O_CLOEXEC),
				    .uevent_fd = -1,
				    .slept_ns = INT64_MIN};
	if (fd >= 0 && !bind(fd, (const struct sockaddr *)&kernel_events, sizeof(kernel_events)))
		hotplug->uevent_fd = take_fd(&fd);
	hotplug_happened(hotplug);
}

bool hotplug_happened(struct hotplug *hotplug)
{
	static const char announcement[] = "online@/devices/system/cpu/";
	char text[4096];
	ssize_t size = pread(hotplug->list_fd, text, sizeof(text), 0);
	const unsigned long hash = hash_bytes(0, text, size > 0 ? size : 0);
	bool happened = has_suspended(hotplug) || hash != hotplug->list_hash;

	hotplug->list_hash = hash;
	while ((size = recv(hotplug->uevent_fd, text, sizeof(announcement) - 1, 0)) > 0)
		happened |= size == sizeof(announcement) - 1 && !memcmp(text, announcement, size);
	return happened;
}

void hotplug_close(const struct hotplug *hotplug)
{
	cleanup_fd(&hotplug->list_fd);
	cleanup_fd(&hotplug->uevent_fd);
}
