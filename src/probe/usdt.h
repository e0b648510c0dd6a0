/* The places of usdt:, and the values that its notes describe. */
#pragma once

#include "probe/planner.h"

int plan_usdt(struct planner *planner, struct binary *binary);
/* An operand of the site at ADDRESS. Returns NULL, or what is wrong with it. */
const char *usdt_parse_operand(struct binary *binary, uint64_t address, const char *text,
			       struct pg_operand *operand);
