/*
 * The data section of perf.data. A capture knows files and offsets, not the addresses that they
 * had, so each file gets a made-up place that is the same in every process.
 */
#pragma once

#include <linux/perf_event.h>
#include <string.h>

#include "report/common/shares.h"
#include "report/perf/sink.h"

static inline bool is_main_kernel(const struct report_module *module)
{
	return module->kind == MODULE_KERNEL && !strcmp(module->path, "[kernel]");
}

#define PERF_KERNEL_NAME "[kernel.kallsyms]"
#define PERF_SAMPLE_FIELDS                                                                         \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)

/* A sample, or time off the CPU. */
struct perf_entry {
	uint64_t time;
	uint64_t weight;
	uint64_t data_address;
	struct report_thread thread;
	uint32_t stack; /* or NO_INDEX */
	uint32_t cpu;
	uint32_t event; /* the selection's, one past them for time off the CPU, or before_event() */
	enum share_tag tag;
};

static inline uint32_t before_event(const struct selection *selection)
{
	return selection->events.count + 1;
}

struct perf_export {
	const struct selection *selection;
	const struct report_request *request;
	VEC(uint32_t) events; /* in the file's order; an event's id there is its number + 1 */
	VEC(struct perf_entry) entries; /* in time order */
	bool has_tag[TAG_COUNT];
	bool data; /* samples have addresses */
};

void perf_put_records(const struct perf_export *export, struct sink *sink);
