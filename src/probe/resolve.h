/* From a rule's triggers to a plan. */
#pragma once

#include "base/error.h"
#include "probe/plan.h"
#include "rule/rule.h"

/*
 * Fails with -ENOENT only when a binary, or a process to search, is not there, which waiting may
 * cure. An unknown probe, field or symbol is -EINVAL, with the nearest real names.
 */
int plan_resolve(const struct rule *rule, const struct probe_target *target, struct plan **plan,
		 struct error *error);

/*
 * Whether plan_resolve() would now find a file that PLAN lacks, as after a redeploy. A new plan
 * covers both the file at the path and replaced ones that the target still runs. It is cheap, since
 * PLAN remembers the files that it has ruled out.
 */
bool plan_is_stale(struct plan *plan, const struct rule *rule, const struct probe_target *target);
