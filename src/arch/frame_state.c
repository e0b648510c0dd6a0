#include "arch/frame_state.h"

void frame_state_init(struct frame_state *state, uint64_t address)
{
	*state = (struct frame_state){.address = address};
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		state->registers[number] = sum(number, 0);
}

struct term frame_state_load(const struct frame_state *state, struct term address)
{
	for (size_t i = 0; i < state->store_count; i++)
		if (is_same(state->stores[i].address, address))
			return state->stores[i].value;
	return address.kind == TERM_SUM ? (struct term){TERM_LOADED, address.base, address.offset}
					: (struct term){0};
}

void frame_state_store(struct frame_state *state, struct term address, struct term value,
		       bool is_push)
{
	const bool saves = is_same(value, sum(value.base, 0)) && is_callee_saved(value.base);
	size_t i = 0;

	while (i < state->store_count && !is_same(state->stores[i].address, address))
		i++;
	if (i == state->store_count) {
		if (address.kind != TERM_SUM || !(is_push || saves) || i == MAX_FRAME_STORES)
			return;
		state->store_count++;
	}
	state->stores[i] = (struct frame_store){address, value};
}

void frame_state_forget_scratch(struct frame_state *state)
{
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		if (number != REGISTER_SP && !is_callee_saved(number))
			state->registers[number] = (struct term){0};
}

void frame_state_add_restored(const struct frame_state *state, struct frame_rule *rule)
{
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		if (is_callee_saved(number) && !is_same(state->registers[number], sum(number, 0)))
			rule->caller[number] = state->registers[number];
}

void frame_state_add_saved(const struct frame_state *state, int base, struct frame_rule *rule)
{
	const int64_t depth = -state->registers[base].offset;

	for (size_t i = state->store_count; i--;) {
		const struct frame_store *saved = &state->stores[i];
		const int number = saved->value.base;

		if (counts_from_sp(saved->address) && is_callee_saved(number) &&
		    is_same(saved->value, sum(number, 0)))
			rule->caller[number] =
				(struct term){TERM_LOADED, base, depth + saved->address.offset};
	}
}
