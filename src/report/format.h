/* What a format is given, and what it provides. */
#pragma once

#include "report/common/selection.h"
#include "report/compare/changes.h"

/* Captures that have proved readable. A zeroed one is empty. */
struct report {
	const struct report_request *request;
	struct selection *selections; /* one, unless the format shows rules apart */
	size_t count;
	/* With --compare: the other side, and what changed in each selection. Else NULL. */
	struct report *base;
	struct report_comparison *comparisons;
	struct allowance allowance;
	struct report_omissions omissions;
};

struct report_format {
	const char *name;
	const char *extensions; /* each with its dot, and followed by a space */
	const char *help;
	bool binary;
	bool only_stacks;     /* it has no place to say what is missing */
	bool needs_causes;    /* even so, it shows reasons and chains */
	bool can_follow;      /* it can append a chain to each of them */
	bool needs_addresses; /* those of one source line must stay apart */
	bool base_apart;      /* with --compare, its reader wants a file for each side */
	bool rules_apart;     /* it wants a selection for each rule */
	/* The caller checks OUT for write errors. */
	int (*write)(const struct report *report, FILE *out, struct error *error);
};
