/* From an address at a time to its site, through a cache that makes a repeat cost a comparison. */
#pragma once

#include <stdint.h>

#include "symbol/names/kernel.h"
#include "symbol/names/kernel_programs.h"
#include "symbol/space/processes.h"
#include "symbol/site.h"

#define RESOLVER_CACHE_BITS 13

struct cached_site {
	uint64_t version;
	uint64_t address;
	bool is_call;
	struct validity validity;
	const struct resolved_site *site;
};

struct resolver {
	struct process_history processes;
	struct kernel_code *kernel;
	uint64_t kernel_version;
	struct map pages;	   /* sites that stand for a whole page or for nothing, by name */
	struct cached_site *cache; /* or NULL until it is needed */
};

void resolver_init(struct resolver *resolver, bool data_mappings);
void resolver_free(struct resolver *resolver);
void resolver_track(struct resolver *resolver, const struct tracking *record);
/* Sites last until this is called. */
void resolver_forget_before(struct resolver *resolver, uint64_t time, uint64_t now);

/* The one site for all addresses in a page of the kernel's making, such as "[uprobes]". */
const struct resolved_site *resolver_page(struct resolver *resolver, const char *name);
const struct resolved_site *resolver_look_up(struct resolver *resolver, struct address_space *space,
					     uint64_t address, bool is_call, uint64_t time);

static inline uint64_t resolver_kernel_version(const struct resolver *resolver)
{
	return resolver->kernel_version + kernel_programs_version();
}

static inline size_t resolver_slot(uint64_t version, uint64_t address)
{
	return ((address ^ version << 40) * 0x9e3779b97f4a7c15ULL) >> (64 - RESOLVER_CACHE_BITS);
}

/* Never NULL. A NULL SPACE means the kernel. IS_CALL is as in struct code_place. */
static inline const struct resolved_site *resolve(struct resolver *resolver,
						  struct address_space *space, uint64_t address,
						  bool is_call, uint64_t time)
{
	const uint64_t version = space ? space->version : resolver_kernel_version(resolver);

	if (resolver->cache) {
		const struct cached_site *cached =
			&resolver->cache[resolver_slot(version, address)];

		if (cached->address == address && cached->version == version &&
		    cached->is_call == is_call && time >= cached->validity.from &&
		    time < cached->validity.until)
			return cached->site;
	}
	return resolver_look_up(resolver, space, address, is_call, time);
}
