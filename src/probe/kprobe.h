/* The places of kprobe: and kretprobe:. */
#pragma once

#include "probe/planner.h"

int plan_kprobe(struct planner *planner);
