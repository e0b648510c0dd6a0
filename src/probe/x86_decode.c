/* Turns a function's bytes into instructions, reduced to what placing a probe needs to know. */
#include <capstone.h>
#include <pthread.h>
#include <string.h>

#include "probe/x86.h"

#define MAX_INSTRUCTION_SIZE 15

static bool is_emulated(const uint8_t *bytes, size_t size)
{
	uint8_t next = size > 1 ? bytes[1] : 0;

	switch (bytes[0]) {
	case 0x50 ... 0x57: /* push */
	case 0x70 ... 0x7f: /* short branches */
	case 0x90:	    /* nop */
	case 0xe8:	    /* call */
	case 0xe9:	    /* jmp */
	case 0xeb:
		return true;
	case 0x41:
		return (next & 0xf8) == 0x50;
	case 0x0f:
		return (next & 0xf0) == 0x80;
	default:
		return false;
	}
}

bool arch_is_single_stepped(const struct binary *binary, uint64_t address)
{
	uint8_t bytes[2];

	return !binary_read(binary, address, bytes, sizeof(bytes)) ||
	       !is_emulated(bytes, sizeof(bytes));
}

/*
 * The length of a VEX or EVEX instruction, or 0 for any other. capstone 4 lacks many of these,
 * which glibc's string functions use, but none jumps, and the encoding alone gives the length.
 */
static size_t vector_length(const uint8_t bytes[MAX_INSTRUCTION_SIZE])
{
	size_t prefix = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : bytes[0] == 0x62 ? 4 : 0;
	unsigned int map = prefix == 2 ? 1 : bytes[1] & (prefix == 3 ? 0x1f : 0x07);

	if (!prefix || !map || map == 4 || map > 6)
		return 0;

	uint8_t opcode = bytes[prefix];
	unsigned int mode = bytes[prefix + 1] >> 6;
	unsigned int base = bytes[prefix + 1] & 7;
	size_t length = prefix + 2;

	if (map == 1 && opcode == 0x77) /* vzeroupper */
		return prefix + 1;
	if (mode != 3 && base == 4)
		base = bytes[length++] & 7;
	length += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
	return length + (map == 3 || (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
						   (opcode >= 0xc4 && opcode <= 0xc6))));
}

static enum x86_register register_of(csh decoder, const cs_x86_op *operand)
{
	unsigned int size;

	if (operand->type != X86_OP_REG)
		return NO_REGISTER;
	return x86_register_named(cs_reg_name(decoder, operand->reg) ?: "", &size);
}

/* A page fault in an instruction that a probe skips could be the window's whole story. */
static bool touches_only_resident_memory(const cs_x86 *x86)
{
	for (int i = 0; i < x86->op_count; i++) {
		const x86_op_mem *memory = &x86->operands[i].mem;

		if (x86->operands[i].type == X86_OP_MEM &&
		    (memory->index != X86_REG_INVALID ||
		     (memory->base != X86_REG_RSP && memory->base != X86_REG_RIP &&
		      memory->segment != X86_REG_FS)))
			return false;
	}
	return true;
}

static void describe_effects(csh decoder, const cs_insn *raw, struct instruction *out)
{
	const cs_x86 *x86 = &raw->detail->x86;
	const cs_x86_op *first = &x86->operands[0];
	const cs_x86_op *second = &x86->operands[1];

	switch (raw->id) {
	case X86_INS_NOP:
	case X86_INS_ENDBR64:
		/* capstone also calls some instructions that it does not know nops. */
		out->is_plain = raw->id != X86_INS_NOP || raw->bytes[0] != 0xf3;
		return;
	case X86_INS_CMP:
	case X86_INS_TEST:
		out->is_plain = touches_only_resident_memory(x86);
		return;
		// clang-format off
	case X86_INS_MOV: case X86_INS_MOVABS: case X86_INS_MOVZX: case X86_INS_MOVSX:
	case X86_INS_MOVSXD: case X86_INS_LEA: case X86_INS_ADD: case X86_INS_SUB: case X86_INS_AND:
	case X86_INS_OR: case X86_INS_XOR: case X86_INS_NOT: case X86_INS_NEG: case X86_INS_INC:
	case X86_INS_DEC: case X86_INS_SHL: case X86_INS_SHR: case X86_INS_SAR: case X86_INS_POP:
	case X86_INS_MOVAPS: case X86_INS_MOVAPD: case X86_INS_MOVQ: case X86_INS_MOVD:
	case X86_INS_PXOR: case X86_INS_XORPS:
		// clang-format on
		break;
	default:
		return;
	}
	out->written = register_of(decoder, first);
	out->is_plain = first->type == X86_OP_REG && out->written != SP &&
			(out->written != NO_REGISTER || first->size == 16) &&
			(raw->id == X86_INS_LEA || touches_only_resident_memory(x86));
	if (raw->id == X86_INS_MOV && first->size == 8)
		out->copied = register_of(decoder, second);
	if (raw->id == X86_INS_POP)
		out->popped = first->size;
	if (raw->id == X86_INS_ADD && first->type == X86_OP_REG && first->reg == X86_REG_RSP &&
	    second->type == X86_OP_IMM && second->imm > 0 && second->imm < 1 << 24) {
		out->is_plain = true;
		out->popped = (int32_t)second->imm;
	}
}

/* The address that "lea ADDRESS(%rip)" or "mov $ADDRESS" loads, or 0. */
static uint64_t loaded_address(const cs_insn *raw)
{
	const cs_x86_op *source = &raw->detail->x86.operands[1];

	if (raw->id == X86_INS_LEA && source->mem.base == X86_REG_RIP)
		return raw->address + raw->size + source->mem.disp;
	return raw->id == X86_INS_MOV && source->type == X86_OP_IMM ? source->imm : 0;
}

static int8_t condition_of(const cs_x86 *x86)
{
	if ((x86->opcode[0] & 0xf0) == 0x70)
		return (int8_t)(x86->opcode[0] & 0x0f);
	if (x86->opcode[0] == 0x0f && (x86->opcode[1] & 0xf0) == 0x80)
		return (int8_t)(x86->opcode[1] & 0x0f);
	return -1;
}

static enum flow flow_of(csh decoder, const cs_insn *raw)
{
	switch (raw->id) {
	case X86_INS_RET:
		return FLOW_RETURN;
	case X86_INS_CALL:
		return FLOW_CALL;
	case X86_INS_JMP:
		return raw->detail->x86.operands[0].type == X86_OP_IMM ? FLOW_JUMP : FLOW_INDIRECT;
	case X86_INS_UD2:
	case X86_INS_HLT:
	case X86_INS_LJMP:
		return FLOW_STOP;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_XBEGIN:
		return FLOW_BRANCH;
	default:
		return cs_insn_group(decoder, raw, X86_GRP_JUMP) ? FLOW_BRANCH : FLOW_ON;
	}
}

/* What tells a switch from a call through a pointer. */
struct history {
	struct range range;
	uint32_t summed; /* registers that last got the sum of two: a table and an entry of it */
};

static bool is_switch(const struct code *code, csh decoder, const cs_insn *raw,
		      const struct history *history)
{
	const cs_x86_op *operand = &raw->detail->x86.operands[0];
	uint64_t first_case;

	if (raw->bytes[0] == 0x3e) /* notrack */
		return true;
	if (operand->type == X86_OP_REG)
		return history->summed >> register_of(decoder, operand) & 1;
	return operand->mem.base == X86_REG_INVALID && operand->mem.scale == 8 &&
	       binary_read(code->binary, operand->mem.disp, &first_case, sizeof(first_case)) &&
	       (range_holds(history->range, first_case) ||
		binary_function_at(code->binary, first_case).start != first_case);
}

static void describe(const struct code *code, csh decoder, const cs_insn *raw,
		     struct history *history, struct instruction *out)
{
	const cs_x86 *x86 = &raw->detail->x86;

	out->size = raw->size;
	out->flow = flow_of(decoder, raw);
	out->is_emulated = is_emulated(raw->bytes, raw->size);
	if (out->flow == FLOW_JUMP || out->flow == FLOW_BRANCH) {
		out->target = x86->operands[0].imm;
		out->condition = condition_of(x86);
	} else if (out->flow == FLOW_INDIRECT) {
		out->is_switch = is_switch(code, decoder, raw, history);
	} else if (out->flow == FLOW_ON) {
		out->target = loaded_address(raw);
		describe_effects(decoder, raw, out);
	}
	history->summed &= out->flow == FLOW_ON ? ~(1U << out->written) : 0;
	if ((raw->id == X86_INS_ADD && x86->operands[1].type == X86_OP_REG) ||
	    (raw->id == X86_INS_LEA && x86->operands[1].mem.index != X86_REG_INVALID))
		history->summed |= 1U << out->written;
}

/* BYTES has MAX_INSTRUCTION_SIZE of padding after the range. */
static bool decode(struct code *code, csh decoder, const uint8_t *bytes, struct range range)
{
	cs_insn *raw = cs_malloc(decoder);
	struct history history = {.range = range};
	uint64_t address = range.start;

	while (raw && address < range.end) {
		const uint8_t *at = bytes + (address - range.start);
		struct instruction instruction = {
			.address = address,
			.size = vector_length(at),
			.written = NO_REGISTER,
			.copied = NO_REGISTER,
		};
		size_t left = range.end - address;
		uint64_t next = address;

		if (!instruction.size) {
			if (!cs_disasm_iter(decoder, &at, &left, &next, raw))
				break;
			describe(code, decoder, raw, &history, &instruction);
		}
		vec_push(&code->instructions, instruction);
		address += instruction.size;
	}
	if (raw)
		cs_free(raw, 1);
	return address == range.end;
}

bool code_add(struct code *code, struct range range)
{
	/* capstone fills and sorts global tables as it goes. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	size_t size = range.end - range.start;
	size_t before = code->instructions.count;
	bool is_whole = false;
	csh decoder;

	if (!size || size > MAX_FUNCTION_SIZE)
		return false;

	auto_free uint8_t *bytes = xcalloc(size + MAX_INSTRUCTION_SIZE, 1);

	if (!binary_read(code->binary, range.start, bytes, size))
		return false;
	pthread_mutex_lock(&lock);
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) == CS_ERR_OK) {
		cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
		is_whole = decode(code, decoder, bytes, range);
		cs_close(&decoder);
	}
	pthread_mutex_unlock(&lock);
	if (is_whole)
		vec_push(&code->parts,
			 (struct part){range, before, code->instructions.count - before});
	else
		code->instructions.count = before;
	return is_whole;
}

void code_clear(struct code *code)
{
	vec_free(&code->parts);
	vec_free(&code->instructions);
}

static const struct part *part_at(const struct code *code, uint64_t address)
{
	vec_for_each(part, &code->parts)
		if (range_holds(part->range, address))
			return part;
	return NULL;
}

bool code_holds(const struct code *code, uint64_t address)
{
	return part_at(code, address);
}

static int compare_with_instruction(const void *key, const void *element)
{
	const uint64_t *address = key;
	const struct instruction *instruction = element;

	return (*address > instruction->address) - (*address < instruction->address);
}

const struct instruction *code_at(const struct code *code, uint64_t address)
{
	const struct part *part = part_at(code, address);

	return part ? bsearch(&address, code->instructions.items + part->first, part->count,
			      sizeof(struct instruction), compare_with_instruction)
		    : NULL;
}

void arch_find_constants(struct binary *binary, struct range range, struct addresses *addresses)
{
	auto_with(code_clear) struct code code = {.binary = binary};

	code_add(&code, range);
	vec_for_each(instruction, &code.instructions)
		if (instruction->flow == FLOW_ON &&
		    binary_offset(binary, instruction->target, PF_X))
			vec_push(&addresses->all, instruction->target);
}
