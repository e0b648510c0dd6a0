/* From ordered records to the capture: assembles windows, and names and explains the kept ones. */
#pragma once

#include "capture/writer.h"
#include "cause/history.h"
#include "symbol/symbolizer.h"
#include "stream/assembler.h"
#include "stream/before.h"
#include "stream/cgroup_names.h"

struct pipeline {
	struct assembler assembler;
	struct history history;
	struct before_buffer before;
	struct cgroup_names cgroup_names;
	struct symbolizer *symbolizer;
	struct capture_writer *writer; /* the caller's to set and to finish */
	struct counters explained;     /* only `cause_ns`; the caller's to reset */
	struct map cgroups;	       /* of threads outside the target, since the last tidying */
	uint64_t sampled_ns;	       /* by the clock samples of the window that was added last */
	uint64_t reclaiming_ns;	       /* a part of that */
	uint32_t stack_bytes;
	bool data;
};

void pipeline_init(struct pipeline *pipeline, const struct capture_settings *settings,
		   size_t byte_limit);
void pipeline_free(struct pipeline *pipeline);

/* Takes RECORD. */
void pipeline_add(struct pipeline *pipeline, struct record *record);
/* Frees what no record after NOW can need. */
void pipeline_tidy(struct pipeline *pipeline, uint64_t now);
