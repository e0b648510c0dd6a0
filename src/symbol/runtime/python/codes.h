/* The code objects of one build's processes: their names and lines, within a limit. */
#pragma once

#include <sys/queue.h>

#include "runtime/python.h"
#include "symbol/runtime/runtime.h"

#define PYTHON_CODES_MAX_BYTES (16 << 20)

struct python_code;

struct python_codes {
	struct map by_key;
	TAILQ_HEAD(, python_code) by_age; /* the one that was seen last is last */
	size_t bytes;
	struct module *module;
	struct resolved_site *unnamed; /* for a Python frame that could not be verified */
	struct resolved_site *gap;     /* for native frames that could not be unwound */
};

/* One step through a copy: an entry, and with PG_PYTHON_CODE what follows it. */
struct python_item {
	struct pg_python_entry entry;
	struct pg_python_code code;
	const uint8_t *pieces[PG_PYTHON_PIECES];
};

/* What is left of a copy. */
struct python_copy {
	const uint8_t *bytes;
	size_t size;
};

/* False at the end, or at an item that is cut short. */
bool python_copy_next(struct python_copy *copy, struct python_item *item);

void python_codes_init(struct python_codes *codes);
void python_codes_free(struct python_codes *codes);

/* Takes in ITEM, a description from RUNTIME at TIME. */
void python_codes_learn(struct python_codes *codes, const struct runtime *runtime,
			const struct python_item *item, uint64_t time);
/* Of the frame ENTRY, or NULL if its code is not known. It lasts until the next trim. */
const struct resolved_site *python_codes_site(struct python_codes *codes,
					      const struct runtime *runtime,
					      const struct pg_python_entry *entry, uint64_t time);
/* Frees what is over the limit, and what BPF would describe again for a stack after TIME. */
void python_codes_trim(struct python_codes *codes, uint64_t time);
