/* From a return address that a running target showed, to a place for its probe. */
#pragma once

#include "probe/search.h"
#include "rule/rule.h"

/*
 * Plans the one place that sees CALLER's call of the function at ENTRY return. FILES keeps what was
 * read for the next time. Fails with -ESRCH if the process can no longer tell where its code is
 * from.
 */
int plan_learned_site(const struct rule *rule, const struct plan *current,
		      const struct place *entry, const struct pg_new_caller *caller,
		      struct file_search *files, struct plan **plan, struct error *error);
