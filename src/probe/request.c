#include "probe/request.h"

#include "requests.h"

#define FIELD(field) .name = #field, .operand.base = offsetof(struct pg_request_values, field)

static const struct value offered[] = {
	{FIELD(port), .operand.source = PG_SOURCE_CONTEXT, .operand.size = sizeof(uint32_t)},
	{FIELD(path), .operand.source = PG_SOURCE_CONTEXT_TEXT, .operand.value = PG_ADDRESS_SIZE},
	{FIELD(label), .operand.source = PG_SOURCE_CONTEXT_TEXT, .operand.value = PG_LABEL_SIZE},
};

int plan_request(struct planner *planner)
{
	auto_with(values_free) struct values values = {};

	for (size_t i = 0; i < ARRAY_SIZE(offered); i++)
		vec_push(&values.all, offered[i]);
	return planner_add_request(planner, &values);
}
