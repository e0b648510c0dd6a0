/* The processor's PMUs: one for each type of core, which need not offer the same events. */
#pragma once

#include "model/event.h"
#include "os/cpus.h"
#include "perf/open.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"

struct core_pmu {
	uint32_t type; /* 0 if no PMU lists the CPU, as where all cores of an x86 are alike */
	char name[64];
};

static inline bool event_is_hardware(const struct event *event)
{
	return event->type != PERF_TYPE_SOFTWARE;
}

/* DEVICES is the PMUs' sysfs folder. */
struct core_pmu core_pmu_of(const char *devices, int cpu);
/* "CPUs 4-6,9 (cpu_atom) and CPU 7 (no PMU)". The caller frees it. */
char *cores_in_words(const char *devices, const struct cpu_list *cpus);

/* As perf_open(), on the PMU of the site's CPU. EVENT gives ATTR its type and config. */
int pmu_open(const struct event *event, struct perf_event_attr attr, struct perf_site site,
	     struct error *error);
/* Whether CPU has no such event, even alone and only to count. */
bool pmu_lacks(const struct event *event, int cpu);
/* The error for an event that every CPU lacks. */
int pmu_refuse(const struct event *event, struct error *error);
