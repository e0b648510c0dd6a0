/* The places of func:, uprobe: and uretprobe:, in every copy of a function. */
#pragma once

#include "probe/code/disassembly.h"
#include "probe/planner.h"

int plan_uprobe(struct planner *planner, struct binary *binary);
/* Without IS_IN_CALL, each hit fires the trigger, whatever call it belongs to. */
int plan_return_at(struct planner *planner, struct binary *binary, const struct code_site *site,
		   bool is_in_call, bool is_optional);
