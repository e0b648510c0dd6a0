/*
 * From a variable's name to how BPF finds it: from the probe's own address if one file has both,
 * and else by the homes in the plan.
 */
#pragma once

#include "probe/search.h"
#include "probe/values.h"

struct variable_lookup {
	struct variable_scope scope;
	struct plan *plan;
	struct file_search *search;
	const struct probe_spec *probe;
	struct binary *binary; /* that is looked in first, or NULL */
	uint64_t site;	       /* the place's address in it */
};

/* The `find` of the scope in a struct variable_lookup. */
int variable_look_up(const struct variable_scope *scope, const char *typed,
		     struct variable *variable, struct error *error);

/* Gives a new PLAN the variables of the one before, with their homes if there is a SEARCH. */
void variables_inherit(struct plan *plan, const struct plan *earlier, struct file_search *search);
/* Whether the target runs a file that PLAN has not searched for its variables. */
bool variables_have_new_files(const struct plan *plan, struct file_search *search);
