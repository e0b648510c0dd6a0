/* Where a user's BPF program attaches, from its SEC() name, and whether that is safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "elf/binary.h"

struct section_place {
	uint32_t tracepoint_id; /* of a classic tracepoint, else 0 */
	bool in_user_code;
	bool is_return_probe; /* in user code */
};

/* What a section names in user code, as its file is now. */
struct section_site {
	struct binary *binary;
	uint64_t offset; /* of a uprobe: a safe instruction, with the same registers */
	char *provider;	 /* of a USDT probe, else NULL */
	char *name;
};

/* Refuses a section that names no place, or one from which nothing may be woken. */
int section_resolve(const char *section, struct section_place *place, struct error *error);
/* For a section in user code. On failure, too, the caller frees SITE. */
int section_locate(const char *section, struct section_site *site, struct error *error);
void section_site_free(struct section_site *site);
