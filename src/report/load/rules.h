/* Which captures are of one rule: those whose name and triggers match. */
#pragma once

#include "base/vec.h"
#include "capture/reader.h"
#include "report/common/request.h"

struct rule_identity {
	char *name;	/* or NULL */
	char *triggers; /* "--on A --off B" */
	uint64_t key;	/* of both, whatever the triggers' order */
	bool has_user_programs;
};

struct rule_identity rule_identity_read(struct capture_reader *reader);
void rule_identity_free(struct rule_identity *identity);

struct rule_group {
	struct rule_identity identity;
	VEC(const char *) paths;
};

struct rule_groups {
	VEC(struct rule_group) list; /* in the order that the request first names each */
	VEC(const char *) paths;     /* those of all the groups, in the request's order */
};

/* Groups the request's captures, leaving out those that its --rule does not choose. */
int rule_groups_find(const struct report_request *request, struct rule_groups *groups,
		     struct error *error);
void rule_groups_free(struct rule_groups *groups);
