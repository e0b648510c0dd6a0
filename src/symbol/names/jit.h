/* One process's generated code: finds its JIT map, decides whether to trust it, and follows it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "os/root.h"
#include "os/process.h"
#include "symbol/site.h"

/* Of a longer map, only the end is read. */
#define JIT_MAX_FILE_BYTES (256LL << 20)

struct jit;

struct jit_process {
	uint32_t pid;
	bool alive; /* as far as is known: else PID may be another's by now */
	const struct process_root *root;
	struct process_identity *identity; /* kept up to date while it lives */
};

struct jit *jit_new(void);
void jit_free(struct jit *jit);

/* Gets hold of the map, if it exists by now, in case that it goes with the process. */
void jit_hold(struct jit *jit, const struct jit_process *process);
struct resolved_site *jit_site(struct jit *jit, const struct jit_process *process, uint64_t address,
			       uint64_t time, struct validity *validity);
/* Returns true if it freed sites. */
bool jit_trim(struct jit *jit);
