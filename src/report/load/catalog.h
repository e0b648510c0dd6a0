/* From the paths that a request names to the captures that its filter needs, by rule. */
#pragma once

#include "report/common/selection.h"
#include "report/load/rules.h"

struct catalog_entry {
	char *path;
	uint32_t rule; /* in rules */
	struct capture_tag tag;
	uint64_t started; /* since 1970 */
	uint64_t ended;
	bool has_clock_steps; /* those two are then its earliest and latest time of day */
};

/* A zeroed one is empty. */
struct catalog {
	VEC(struct catalog_entry) entries; /* in the request's order, and by name within a folder */
	VEC(struct rule_identity) rules;
	struct report_omissions *omissions;
	bool is_users; /* the request is from_user */
	bool may_skip; /* and there are several files */
	int first_failure;
	struct error first_error;
};

/*
 * Gives at least one entry: for a range that no capture covers, the nearest. OMISSIONS gets what
 * was left out. CATALOG must be freed even after a failure.
 */
int catalog_find(const struct report_request *request, struct report_omissions *omissions,
		 struct catalog *catalog, struct error *error);
/* Takes out the entries of PATH, which could not be read for that reason. */
void catalog_skip(struct catalog *catalog, const char *path, int status, const struct error *why);
/* Takes out those whose files have gone. */
void catalog_skip_deleted(struct catalog *catalog);
/* 0, or why no entry is left. */
int catalog_status(const struct catalog *catalog, struct error *error);
void catalog_free(struct catalog *catalog);
