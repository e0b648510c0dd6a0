/* From ordered records to the capture: assembles windows, and unwinds and names the kept ones. */
#pragma once

#include "capture/writer.h"
#include "symbol/symbolizer.h"
#include "stream/assembler.h"

struct pipeline {
	struct assembler assembler;
	struct symbolizer *symbolizer;
	struct capture_writer *writer; /* the caller's to set and to finish */
	uint32_t stack_bytes;
	bool data;
};

void pipeline_init(struct pipeline *pipeline, uint32_t stack_bytes, bool data, size_t byte_limit);
void pipeline_free(struct pipeline *pipeline);

/* Takes RECORD. */
void pipeline_add(struct pipeline *pipeline, struct record *record);
/* Frees what no record after NOW can need. */
void pipeline_tidy(struct pipeline *pipeline, uint64_t now);
