#include "symbol/unwind/rule.h"

#include <dwarf.h>

#include "base/memory.h"

#define MAX_OPERATIONS 32

/* OPERATIONS if there are any, else a base plus OFFSET. "CFA" is DWARF's name for a frame's top. */
struct formula {
	Dwarf_Op *operations;
	int64_t offset;
	uint8_t operation_count;
	uint8_t target;	 /* the register that it recovers */
	bool is_address; /* of the value, and not the value itself */
};

struct unwind_rule {
	struct formula cfa;
	uint8_t cfa_register;
	bool signal_frame;
	bool outermost;
	uint8_t count;
	struct formula registers[]; /* based on the CFA; the rest keep their values */
};

struct evaluator {
	const struct stack_memory *memory;
	const uint64_t *registers;
	uint64_t cfa;
	size_t depth;
	uint64_t stack[MAX_OPERATIONS];
};

static bool keep_expression(struct formula *formula, const Dwarf_Op *operations, size_t count)
{
	if (!count || count > MAX_OPERATIONS)
		return false;
	formula->operations = xcalloc(count, sizeof(*operations));
	memcpy(formula->operations, operations, count * sizeof(*operations));
	formula->operation_count = count;
	return true;
}

static bool decode_cfa(struct unwind_rule *rule, Dwarf_Frame *frame)
{
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_frame_cfa(frame, &operations, &count))
		return false;
	if (count != 1 || operations->atom != DW_OP_bregx || operations->number >= REGISTER_COUNT)
		return keep_expression(&rule->cfa, operations, count);
	rule->cfa_register = operations->number;
	rule->cfa.offset = (int64_t)operations->number2;
	return true;
}

/* False if the caller's value is this frame's, or is lost. */
static bool decode_register(struct formula *formula, Dwarf_Frame *frame, int number)
{
	Dwarf_Op space[3];
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_frame_register(frame, number, space, &operations, &count) || !count)
		return false;

	const bool is_value = operations[count - 1].atom == DW_OP_stack_value;

	*formula = (struct formula){
		.target = number,
		.is_address = !is_value && operations->atom != DW_OP_regx,
	};
	count -= is_value;
	if (operations->atom != DW_OP_call_frame_cfa || count > 2 ||
	    (count == 2 && operations[1].atom != DW_OP_plus_uconst))
		return keep_expression(formula, operations, count);
	formula->offset = count == 2 ? (int64_t)operations[1].number : 0;
	return number != REGISTER_SP || !is_value || formula->offset;
}

/* The table gives the caller's IP under COLUMN, which may be a link register that still has it. */
static bool decode_return(struct formula *formula, Dwarf_Frame *frame, int column)
{
	Dwarf_Op space[3];
	Dwarf_Op *operations;
	size_t count;

	if (!decode_register(formula, frame, column)) {
		if (column == REGISTER_IP ||
		    dwarf_frame_register(frame, column, space, &operations, &count) || operations)
			return false;
		*formula = (struct formula){};
		keep_expression(formula, &(Dwarf_Op){.atom = DW_OP_regx, .number = column}, 1);
	}
	formula->target = REGISTER_IP;
	return true;
}

struct unwind_rule *unwind_rule_decode(Dwarf_Frame *frame)
{
	struct unwind_rule head = {};
	struct formula formulas[REGISTER_COUNT];
	const int column = dwarf_frame_info(frame, NULL, NULL, &head.signal_frame);

	if (column < 0 || column >= REGISTER_COUNT || !decode_cfa(&head, frame))
		return NULL;
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		head.count +=
			number != column && decode_register(&formulas[head.count], frame, number);
	head.outermost = !decode_return(&formulas[head.count], frame, column);
	head.count += !head.outermost;

	struct unwind_rule *rule = xmalloc(sizeof(*rule) + head.count * sizeof(*formulas));

	*rule = head;
	memcpy(rule->registers, formulas, head.count * sizeof(*formulas));
	return rule;
}

struct unwind_rule *unwind_rule_new(struct frame_rule from)
{
	const struct term top = from.top;
	const struct term *caller = from.caller;
	size_t count = 0;

	for (int number = 0; number < REGISTER_COUNT; number++)
		count += caller[number].kind != TERM_UNKNOWN;

	struct unwind_rule *rule = xcalloc(1, sizeof(*rule) + count * sizeof(struct formula));

	rule->cfa_register = top.base;
	rule->cfa.offset = top.offset;
	rule->signal_frame = from.is_signal_frame;
	rule->outermost = !caller[REGISTER_IP].kind;
	for (int number = 0; number < REGISTER_COUNT; number++) {
		const struct term term = caller[number];
		const Dwarf_Op sum = {DW_OP_bregx, term.base, term.offset, 0};

		if (!term.kind)
			continue;

		struct formula *formula = &rule->registers[rule->count++];

		*formula = (struct formula){
			.offset = term.offset - top.offset,
			.target = number,
			.is_address = term.kind == TERM_LOADED,
		};
		if (term.base != top.base)
			keep_expression(formula, &sum, 1);
	}
	return rule;
}

void unwind_rule_free(struct unwind_rule *rule)
{
	if (!rule)
		return;
	for (size_t i = 0; i < rule->count; i++)
		free(rule->registers[i].operations);
	free(rule->cfa.operations);
	free(rule);
}

bool unwind_rule_is_signal_frame(const struct unwind_rule *rule)
{
	return rule->signal_frame;
}

/* From the frame's top to where it saves FP, if the return address follows that; or else 0. */
static int64_t record_offset(const struct unwind_rule *rule)
{
	for (size_t i = 0; !rule->outermost && !rule->cfa.operations && i < rule->count; i++) {
		const struct formula *fp = &rule->registers[i];
		const struct formula *ip = &rule->registers[rule->count - 1];

		if (fp->target == REGISTER_FP && fp->is_address && !fp->operations &&
		    ip->is_address && !ip->operations && ip->offset - fp->offset == WORD_BYTES)
			return fp->offset;
	}
	return 0;
}

bool unwind_rule_counts_from_fp(const struct unwind_rule *rule)
{
	return rule->cfa_register == REGISTER_FP && rule->cfa.offset == FRAME_RECORD_BYTES;
}

bool unwind_rule_has_record(const struct unwind_rule *rule)
{
	return record_offset(rule);
}

bool unwind_rule_has_record_at_fp(const struct unwind_rule *rule,
				  const uint64_t registers[REGISTER_COUNT])
{
	const int64_t offset = record_offset(rule);

	return unwind_rule_counts_from_fp(rule) ||
	       (offset && registers[rule->cfa_register] + rule->cfa.offset + offset ==
				  registers[REGISTER_FP]);
}

void unwind_rule_place_by_record(const struct unwind_rule *rule, uint64_t registers[REGISTER_COUNT])
{
	const int64_t offset = record_offset(rule);
	const uint64_t sp = registers[REGISTER_FP] - offset - rule->cfa.offset;

	if (offset && rule->cfa_register == REGISTER_SP && sp > registers[REGISTER_SP])
		registers[REGISTER_SP] = sp;
}

static bool push(struct evaluator *evaluator, uint64_t value)
{
	/* No operation pushes more than one value, so there is always room. */
	evaluator->stack[evaluator->depth++] = value;
	return true;
}

static bool push_register(struct evaluator *evaluator, uint64_t number, uint64_t offset)
{
	return number < REGISTER_COUNT && push(evaluator, evaluator->registers[number] + offset);
}

static bool run_binary(struct evaluator *evaluator, uint8_t atom)
{
	if (evaluator->depth < 2)
		return false;

	const uint64_t right = evaluator->stack[--evaluator->depth];
	const uint64_t left = evaluator->stack[--evaluator->depth];

	switch (atom) {
	case DW_OP_plus:
		return push(evaluator, left + right);
	case DW_OP_minus:
		return push(evaluator, left - right);
	case DW_OP_mul:
		return push(evaluator, left * right);
	case DW_OP_and:
		return push(evaluator, left & right);
	case DW_OP_or:
		return push(evaluator, left | right);
	case DW_OP_shl:
		return push(evaluator, right < 64 ? left << right : 0);
	case DW_OP_shr:
		return push(evaluator, right < 64 ? left >> right : 0);
	case DW_OP_ge:
		return push(evaluator, (int64_t)left >= (int64_t)right);
	case DW_OP_lt:
		return push(evaluator, (int64_t)left < (int64_t)right);
	default:
		return false;
	}
}

/* Knows what compilers, linkers and hand-written assembly put in unwind tables; no branches. */
static bool run(struct evaluator *evaluator, const Dwarf_Op *operation)
{
	uint64_t *top = evaluator->depth ? &evaluator->stack[evaluator->depth - 1] : NULL;

	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(evaluator, operation->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(evaluator, operation->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(evaluator, operation->atom - DW_OP_breg0, operation->number);
	case DW_OP_bregx:
		return push_register(evaluator, operation->number, operation->number2);
	case DW_OP_regx:
		return push_register(evaluator, operation->number, 0);
	case DW_OP_call_frame_cfa:
		return push(evaluator, evaluator->cfa);
	case DW_OP_dup:
		return top && push(evaluator, *top);
	case DW_OP_drop:
		evaluator->depth -= top != NULL;
		return top;
	case DW_OP_deref:
		return top && stack_memory_read(evaluator->memory, *top, top);
	case DW_OP_plus_uconst:
		return push(evaluator, operation->number) && run_binary(evaluator, DW_OP_plus);
	default:
		return run_binary(evaluator, operation->atom);
	}
}

static bool evaluate(struct evaluator *evaluator, const struct formula *formula, uint64_t base,
		     uint64_t *result)
{
	if (!formula->operations) {
		*result = base + formula->offset;
		return true;
	}
	evaluator->depth = 0;
	for (size_t i = 0; i < formula->operation_count; i++)
		if (!run(evaluator, &formula->operations[i]))
			return false;
	if (evaluator->depth)
		*result = evaluator->stack[evaluator->depth - 1];
	return evaluator->depth;
}

enum step unwind_rule_apply(const struct unwind_rule *rule, const struct stack_memory *memory,
			    uint64_t registers[REGISTER_COUNT], uint64_t *slot)
{
	uint64_t values[REGISTER_COUNT];
	struct evaluator evaluator;

	if (rule->outermost)
		return STEP_OUTERMOST;
	evaluator.memory = memory;
	evaluator.registers = registers;
	evaluator.cfa = 0;
	*slot = 0;
	if (!evaluate(&evaluator, &rule->cfa, registers[rule->cfa_register], &evaluator.cfa) ||
	    (evaluator.cfa < registers[REGISTER_SP] && !rule->signal_frame))
		return STEP_FAILED;

	for (size_t i = 0; i < rule->count; i++) {
		const struct formula *formula = &rule->registers[i];
		bool known = evaluate(&evaluator, formula, evaluator.cfa, &values[i]);

		if (known && formula->is_address) {
			*slot = values[i]; /* the return address comes last */
			known = stack_memory_read(memory, *slot, &values[i]);
		}
		if (known)
			continue;
		if (formula->target == REGISTER_IP)
			return stack_memory_ends_before(memory, *slot) ? STEP_PAST_COPY
								       : STEP_FAILED;
		/* In an epilogue the table still lists registers that were popped, below SP. */
		values[i] = registers[formula->target];
	}
	registers[REGISTER_SP] = evaluator.cfa;
	for (size_t i = 0; i < rule->count; i++)
		registers[rule->registers[i].target] = values[i];
	registers[REGISTER_IP] = arch_unsigned_address(registers[REGISTER_IP]);
	return rule->signal_frame ? STEP_INTERRUPTED : STEP_CALLER;
}

enum step step_by_frame_pointer(const struct stack_memory *memory,
				uint64_t registers[REGISTER_COUNT], uint64_t *slot)
{
	const uint64_t fp = registers[REGISTER_FP];
	uint64_t caller_fp;

	*slot = fp + WORD_BYTES;
	if (fp < registers[REGISTER_SP] || fp % WORD_BYTES)
		return STEP_FAILED;
	if (stack_memory_ends_before(memory, *slot))
		return STEP_PAST_COPY;
	if (!stack_memory_read(memory, fp, &caller_fp) ||
	    !stack_memory_read(memory, *slot, &registers[REGISTER_IP]))
		return STEP_FAILED;
	registers[REGISTER_IP] = arch_unsigned_address(registers[REGISTER_IP]);
	registers[REGISTER_FP] = caller_fp;
	registers[REGISTER_SP] = fp + FRAME_RECORD_BYTES;
	return STEP_CALLER;
}
