/* One address space: learns its mappings from records and scans, and names its addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/notice.h"
#include "model/tracking.h"
#include "symbol/names/jit.h"
#include "symbol/space/mappings.h"

/* What all spaces share. Zeroed but for the settings, it is empty. */
struct space_context {
	bool data_mappings;
	struct notifier *notifier; /* or NULL */
	int runtimes_fd;	   /* BPF's map, if there is a notifier */
	struct images images;
	struct process_roots roots;
	uint64_t lost_at; /* records up to this time may be missing */
};

struct address_space {
	struct space_context *context;
	struct address_space *earlier; /* of the same pid */
	uint32_t pid;
	uint64_t since;
	uint64_t until;	  /* UINT64_MAX until it is known to have ended */
	uint64_t version; /* a new uid whenever an answer may change */

	struct space_mappings code;
	struct space_mappings data; /* all mappings by name, with --data */
	struct process_root *root;
	struct process_identity identity;
	struct jit *jit;	  /* or NULL */
	struct runtime *runtime;  /* or NULL */
	uint64_t runtime_version; /* the version for which that was last sought */

	bool wanted;	  /* it was sampled or asked for, and is not just a bystander */
	bool complete;	  /* it was scanned, or has been followed from its start */
	bool root_known;  /* else ROOT is its parent's */
	bool thread_left; /* since it was last seen alive */
	bool heap_sought;
	bool awaits_program; /* after exec, the first code to be mapped is that */
	uint64_t checked_at; /* for being alive */
	uint64_t scanned_at;
	uint64_t superseded_at; /* a scan that will make all earlier sightings useless, or 0 */
	size_t scanned_count;
	uint64_t search_pause; /* between scans for unknown addresses; grows while they fail */
};

static inline bool space_is_running(const struct address_space *space)
{
	return space && space->until == UINT64_MAX;
}

static inline size_t space_sightings(const struct address_space *space)
{
	return space->code.list.count + space->data.list.count;
}

/* Takes a TRACKING_MMAP record. */
void space_add_mapping(struct address_space *space, const struct tracking *record);
/* Reads the mappings from /proc, if it is still running. */
void space_scan(struct address_space *space);
void space_hold_jit_map(struct address_space *space);

/* NULL if it has mapped no runtime that perfgate can read. A repeat costs a comparison. */
struct runtime *space_runtime(struct address_space *space);

/* NULL if no code was at ADDRESS. *NAME is then set, if the kernel has a page of its own there. */
struct resolved_site *space_site(struct address_space *space, uint64_t address, bool is_call,
				 uint64_t time, struct validity *validity, const char **name);
const char *space_data_name(struct address_space *space, uint64_t address, uint64_t time);
