/* What BPF needs for a rule's patterns, pointers and variables. A rule without them pays nothing.
 */
#pragma once

#include "gate/object.h"
#include "target/target.h"

/* Completes CONFIG. */
void matching_configure(const struct rule *rule, const struct target *target,
			const struct plan *plan, struct pg_config *config);
/* Once the object's hooks are attached. */
int matching_fill(const struct gate_object *object, const struct rule *rule,
		  const struct target *target, struct notifier *notifier, struct error *error);
