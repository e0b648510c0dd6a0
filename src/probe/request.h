/* The trigger `request`. Its hooks are always the same, so only its values need planning. */
#pragma once

#include "probe/planner.h"

int plan_request(struct planner *planner);
