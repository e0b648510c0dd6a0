/* Who calls a function, and where a probe sees such a call return. */
#pragma once

#include "probe/code/disassembly.h"

#define MAX_CALL_SITES 64

/* A direct call of a function, or a jump to it. */
struct caller {
	uint64_t address;
	uint64_t return_address; /* 0 for a jump */
	struct code_site site;	 /* on the instruction; with address 0 if that is unsafe */
};

struct callers {
	VEC(struct caller) all;
	bool is_complete; /* nothing else in the file mentions the function */
};

static inline void callers_free(struct callers *callers)
{
	vec_free(&callers->all);
}

/* Each adds to CALLERS, up to a few more than MAX_CALL_SITES. */
void callers_find(struct binary *binary, uint64_t function, struct callers *callers);
/* Of the imported function whose address the loader puts in SLOT. */
void callers_find_of_import(struct binary *binary, uint64_t slot, struct callers *callers);
/* The instructions that every such call goes through. */
void find_import_jumps(struct binary *binary, uint64_t slot, struct code_sites *sites);
/* The place for a return to there. False unless a call precedes it, and the place is safe. */
bool find_return_site(struct binary *binary, uint64_t return_address, bool need_value,
		      struct code_site *site);
