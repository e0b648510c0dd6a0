/* What the halves of the perf.data format share: perf_file.c frames perf_records.c's output. */
#pragma once

#include <linux/perf_event.h>
#include <string.h>

#include "report/common/baseline.h"

/* Counts bytes, and writes them unless OUT is NULL. A first pass finds sizes, so a pipe works. */
struct sink {
	FILE *out;
	uint64_t size;
};

static inline void sink_put(struct sink *sink, const void *bytes, size_t size)
{
	if (sink->out && size)
		fwrite(bytes, 1, size, sink->out);
	sink->size += size;
}

/* Takes an expression, so that a compound literal may stand in it. */
#define sink_value(sink, ...) sink_put(sink, &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* perf refuses longer names. */
#define PERF_NAME_BYTES 1024

/* The size of TEXT with its terminator, cut to fit a record and padded to a multiple of 8. */
size_t padded_size(const char *text);
void sink_text(struct sink *sink, const char *text);

static inline bool is_main_kernel(const struct model_module *module)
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
	struct model_thread thread;
	uint32_t stack; /* or MODEL_NONE */
	uint32_t cpu;
	uint32_t event; /* the model's, or one past them for time off the CPU */
	enum reason reason;
};

struct perf_export {
	const struct model *model;
	const struct report_request *request;
	VEC(uint32_t) events; /* in the file's order; an event's id there is its number + 1 */
	VEC(struct perf_entry) entries; /* in time order */
	bool has_reason[REASON_COUNT];
	bool data; /* samples have addresses */
};

void perf_put_records(const struct perf_export *export, struct sink *sink);
