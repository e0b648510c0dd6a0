/* Where the calls of one function begin and end, and which of those places are worth a probe. */
#pragma once

#include "probe/code/callers.h"
#include "probe/code/entry.h"

/* What a rule needs of a function. */
struct call_needs {
	unsigned int arguments; /* bit N: argN is read at the entry */
	bool entry;
	bool returns;
	bool value; /* at the return */
};

struct call_places {
	struct entry_site values; /* where the arguments are at the entries */
	struct code_sites entries;
	bool entries_loop; /* they fire more than once in some calls */

	struct code_sites exits;
	struct code_sites return_sites; /* of the callers that are known */
	/*
	 * Which of those two is in use is decided as the target runs, and more callers are learned.
	 * Otherwise all of them are, and each hit is a return.
	 */
	bool learns_callers;
	bool leaves;	    /* the exits do not see every return */
	bool callers_known; /* the return sites do, and cheaply enough */
	bool may_unwind;    /* a longjmp or an exception could pass through it */
};

/* FAMILY holds FUNCTION and its other copies. Returns NULL, or why no place is safe. */
const char *call_places_find(struct binary *binary, const struct function *function,
			     const struct functions *family, struct call_needs needs,
			     struct call_places *places);
void call_places_free(struct call_places *places);

/* Adds a site for each of CALLERS. Returns whether each has one. */
bool find_return_sites(struct binary *binary, const struct callers *callers, bool need_value,
		       struct code_sites *sites);
/* Adds the places where BINARY drops frames, by a longjmp or by catching an exception. */
void find_unwinding_sites(struct binary *binary, struct code_sites *sites);
