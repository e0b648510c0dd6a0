#include "report/json_before.h"

#include <jansson.h>

#include "report/common/shares.h"
#include "report/common/tally.h"

static json_t *stack_json(const struct selection *selection, uint64_t key, uint64_t time_ns,
			  uint64_t samples)
{
	const uint32_t path = (uint32_t)key;
	json_t *stack = json_array();

	for (uint32_t i = 0; i < path_depth(selection, path); i++)
		json_array_append_new(stack, json_string(function_at(selection, path, i)->name));
	return json_pack("{sI sI ss so}", "time_ns", (json_int_t)time_ns, "samples",
			 (json_int_t)samples, "comm", selection->comms.items[key >> 32].raw,
			 "stack", stack);
}

void json_put_before(const struct selection *selection, FILE *out)
{
	const struct report_before *before = &selection->before;
	auto_tally struct tally times = {0};
	auto_tally struct tally samples = {0};

	if (!selection->with_before)
		return;
	vec_for_each(share, &before->sums) {
		const uint64_t key =
			(uint64_t)share->thread.comm << 32 | stack_path(selection, share->stack);

		tally_add(&times, key, share->weight);
		tally_add(&samples, key, share->count);
	}
	tally_sort(&times);
	fprintf(out,
		"\"before\": {\"time_ns\": %lu, \"samples\": %lu, \"windows\": %lu, "
		"\"partial\": %lu, \"lost\": %lu, \"stacks\": [",
		before->time_ns, before->samples, before->windows, before->partial, before->lost);
	vec_for_each(entry, &times.entries) {
		json_t *json = stack_json(selection, entry->key, entry->weight,
					  tally_weight(&samples, entry->key));

		fputs(entry == times.entries.items ? "\n  " : ",\n  ", out);
		json_dumpf(json, out, JSON_ENSURE_ASCII);
		json_decref(json);
	}
	fputs("]},\n ", out);
}
