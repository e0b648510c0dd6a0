/* From what perf and the BPF programs wrote to records that own their memory. */
#pragma once

#include "model/record.h"
#include "perf/parse.h"

/* Each returns NULL for a malformed payload. */
struct record *decode_sample(const struct perf_sample *sample, uint32_t cpu);
/* For a sample that there is no room for: a RECORD_LOSS, and whether it was a wait. */
struct record *decode_loss(const struct perf_sample *sample, bool *is_wait);
/* A tracking record, whose token is the id of the rule that announced it. */
struct record *decode_arrival(const struct perf_sample *sample);

struct record *decode_tracking(const struct tracking *tracking);
