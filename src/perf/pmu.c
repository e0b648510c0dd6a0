#include "perf/pmu.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>

#include "base/memory.h"
#include "os/files.h"

struct core_pmu core_pmu_of(const char *devices, int cpu)
{
	auto_free char *pattern = xasprintf("%s/*/cpus", devices);
	struct core_pmu pmu = {0};
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return pmu;
	for (size_t i = 0; i < found.gl_pathc && !pmu.type; i++) {
		auto_with(cpu_list_free) struct cpu_list served = {0};
		struct error ignored;

		if (cpu_list_read(found.gl_pathv[i], &served, &ignored) ||
		    !cpu_list_has(&served, cpu))
			continue;

		char *folder = dirname(found.gl_pathv[i]);
		auto_free char *path = xasprintf("%s/type", folder);

		pmu.type = read_kernel_number(path, 0);
		snprintf(pmu.name, sizeof(pmu.name), "%s", basename(folder));
	}
	globfree(&found);
	return pmu;
}

/* As sysfs spells it: "4-6,9". */
static char *cpus_in_words(const struct cpu_list *list)
{
	const int *cpus = list->cpus.items;
	char *words = xstrdup("");

	for (size_t i = 0; i < list->cpus.count; i++) {
		const bool follows = i && cpus[i - 1] + 1 == cpus[i];
		const char *comma = i ? "," : "";

		if (follows && i + 1 < list->cpus.count && cpus[i] + 1 == cpus[i + 1])
			continue;

		auto_free char *before = words;

		words = xasprintf("%s%s%d", before, follows ? "-" : comma, cpus[i]);
	}
	return words;
}

char *cores_in_words(const char *devices, const struct cpu_list *cpus)
{
	auto_with(cpu_list_free) struct cpu_list named = {0};
	char *words = xstrdup("");

	vec_for_each(first, &cpus->cpus) {
		if (cpu_list_has(&named, *first))
			continue;

		const struct core_pmu pmu = core_pmu_of(devices, *first);
		auto_with(cpu_list_free) struct cpu_list alike = {0};

		vec_for_each(cpu, &cpus->cpus) {
			if (core_pmu_of(devices, *cpu).type == pmu.type) {
				vec_push(&alike.cpus, *cpu);
				vec_push(&named.cpus, *cpu);
			}
		}

		auto_free char *numbers = cpus_in_words(&alike);
		auto_free char *before = words;

		words = xasprintf("%s%s%s %s (%s)", before, *before ? " and " : "",
				  alike.cpus.count == 1 ? "CPU" : "CPUs", numbers,
				  pmu.type ? pmu.name : "no PMU");
	}
	return words;
}

int pmu_open(const struct event *event, struct perf_event_attr attr, struct perf_site site,
	     struct error *error)
{
	const uint32_t pmu = event_is_hardware(event) ? core_pmu_of(PMU_DEVICES, site.cpu).type : 0;

	attr.type = pmu && event->type == PERF_TYPE_RAW ? pmu : event->type;
	/* The filter picks the tasks, so the CPU's clock serves for both clocks. */
	attr.config = event->is_time ? PERF_COUNT_SW_CPU_CLOCK : event->config;
	if (pmu && event->type != PERF_TYPE_RAW) {
		struct perf_event_attr named = attr;

		named.config |= (uint64_t)pmu << PERF_PMU_TYPE_SHIFT;

		const int fd = perf_open(named, site, event->name, error);

		/* Linux 6.1 does not let arm64's PMUs be named so, and finds the CPU's own. */
		if (fd != -ENOENT)
			return fd;
	}
	return perf_open(attr, site, event->name, error);
}

bool pmu_lacks(const struct event *event, int cpu)
{
	const struct perf_event_attr stopped = {.disabled = 1};
	struct error ignored;

	if (!event_is_hardware(event))
		return false;

	auto_close int fd = pmu_open(event, stopped, perf_on_cpu(cpu, -1), &ignored);

	return fd == -ENOENT || fd == -EOPNOTSUPP || fd == -EINVAL;
}

int pmu_refuse(const struct event *event, struct error *error)
{
	if (access(PMU_DEVICES "/cpu", F_OK) && !core_pmu_of(PMU_DEVICES, 0).type)
		return error_set(error, -EOPNOTSUPP,
				 "%s needs a hardware PMU, and this machine has none, as is usual "
				 "in a virtual machine; use -e cpu-clock",
				 event->name);
	return error_set(error, -EOPNOTSUPP,
			 "this machine's PMU does not offer %s; use another event, or -e cpu-clock",
			 event->name);
}
