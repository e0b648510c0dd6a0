/* Settles what a rule leaves to its target's runtime: what `gc` means, and the default stack copy.
 */
#pragma once

#include "model/notice.h"
#include "rule/rule.h"
#include "target/target.h"

/* RULE shares all but these with the original, which must outlive it. A zeroed one is empty. */
struct fitted_rule {
	struct rule rule;
	struct trigger_list pause;
};

/* COMMAND is the path of what the target is about to run, or NULL. */
int rule_fit(const struct rule *rule, const struct target *target, const char *command,
	     struct notifier *notifier, struct fitted_rule *fitted, struct error *error);
void fitted_rule_free(struct fitted_rule *fitted);
