/* Turns a function's bytes into instructions, reduced to what placing a probe needs to know. */
#include <string.h>

#include "arch/x86/disassembler.h"
#include "probe/x86.h"

#define EVERY_REGISTER 0xffff

/* Of a VEX or EVEX instruction. Few write a general register, and those name it in one field. */
static uint16_t vector_clobbers(const uint8_t *bytes)
{
	const size_t prefix = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : 4;
	const unsigned int map = prefix == 2 ? 1 : bytes[1] & (prefix == 3 ? 0x1f : 0x07);
	const uint8_t opcode = bytes[prefix];
	const uint8_t modrm = bytes[prefix + 1];
	/* The extensions of the fields are stored inverted. */
	const uint16_t reg = 1U << ((modrm >> 3 & 7) | (bytes[1] & 0x80 ? 0 : 8));
	const uint16_t rm =
		modrm >> 6 != 3 ? 0
				: 1U << ((modrm & 7) | (prefix == 2 || bytes[1] & 0x20 ? 0 : 8));

	switch (map << 8 | opcode) {
	case 0x12c ... 0x12d: /* conversions to an integer */
	case 0x178 ... 0x179:
	case 0x150: /* masks */
	case 0x193:
	case 0x1d7:
	case 0x1c5: /* vpextrw */
	case 0x3f0: /* rorx */
		return reg;
	case 0x17e: /* vmovd and vmovq */
	case 0x314 ... 0x317:
		return rm;
	case 0x2e0 ... 0x2ff: /* bit manipulation, which names a third register */
		return reg | 1U << (~bytes[2] >> 3 & 15);
	case 0x360 ... 0x363: /* string comparisons */
		return 1U << CX;
	default:
		return map > 3 ? EVERY_REGISTER : 0;
	}
}

static uint16_t clobbers_of(csh decoder, const cs_insn *raw)
{
	cs_regs read, written;
	uint8_t read_count, written_count;
	uint16_t clobbers = 0;
	unsigned int size;

	/* capstone leaves out what these write. */
	if (raw->id == X86_INS_SYSCALL)
		return 1U << AX | 1U << CX | 1U << R11;
	if (raw->id == X86_INS_CMPXCHG)
		clobbers = 1U << AX;
	if (raw->id == X86_INS_ENTER)
		clobbers = 1U << SP | 1U << BP;
	if (cs_regs_access(decoder, raw, read, &read_count, written, &written_count))
		return EVERY_REGISTER;
	for (int i = 0; i < written_count; i++)
		clobbers |= 1U << x86_register_named(cs_reg_name(decoder, written[i]) ?: "", &size);
	return clobbers;
}

static enum x86_register register_of(csh decoder, const cs_x86_op *operand)
{
	unsigned int size;

	if (operand->type != X86_OP_REG)
		return NO_REGISTER;
	return x86_register_named(cs_reg_name(decoder, operand->reg) ?: "", &size);
}

/* A page fault in an instruction that a probe skips could be the window's whole story. */
static bool touches_only_resident_memory(const struct code *code, const cs_insn *raw)
{
	const cs_x86 *x86 = &raw->detail->x86;

	for (int i = 0; i < x86->op_count; i++) {
		const x86_op_mem *memory = &x86->operands[i].mem;

		if (x86->operands[i].type != X86_OP_MEM)
			continue;
		if (memory->index != X86_REG_INVALID ||
		    (memory->base == X86_REG_RBP
			     ? !x86_has_frame_pointer_at(code->binary, raw->address)
			     : memory->base != X86_REG_RSP && memory->base != X86_REG_RIP &&
				       memory->segment != X86_REG_FS))
			return false;
	}
	return true;
}

static void describe_effects(const struct code *code, csh decoder, const cs_insn *raw,
			     struct instruction *out)
{
	const cs_x86 *x86 = &raw->detail->x86;
	const cs_x86_op *first = &x86->operands[0];
	const cs_x86_op *second = &x86->operands[1];

	switch (raw->id) {
	case X86_INS_NOP:
	case X86_INS_ENDBR64:
		/* capstone also calls some instructions that it does not know nops. */
		out->is_plain = raw->id != X86_INS_NOP || raw->bytes[0] != 0xf3;
		out->is_padding = raw->id == X86_INS_NOP;
		return;
	case X86_INS_CMP:
	case X86_INS_TEST:
		out->is_plain = touches_only_resident_memory(code, raw);
		return;
		// clang-format off
	case X86_INS_MOV: case X86_INS_MOVABS: case X86_INS_MOVZX: case X86_INS_MOVSX:
	case X86_INS_MOVSXD: case X86_INS_LEA: case X86_INS_ADD: case X86_INS_SUB: case X86_INS_AND:
	case X86_INS_OR: case X86_INS_XOR: case X86_INS_NOT: case X86_INS_NEG: case X86_INS_INC:
	case X86_INS_DEC: case X86_INS_SHL: case X86_INS_SHR: case X86_INS_SAR: case X86_INS_POP:
	case X86_INS_MOVAPS: case X86_INS_MOVAPD: case X86_INS_MOVQ: case X86_INS_MOVD:
	case X86_INS_PXOR: case X86_INS_XORPS: case X86_INS_MOVSD: case X86_INS_MOVSS:
	case X86_INS_ADDSD: case X86_INS_IMUL: case X86_INS_SETE: case X86_INS_SETNE:
		// clang-format on
		break;
	default:
		return;
	}
	if (raw->id == X86_INS_IMUL && x86->op_count == 1)
		return;
	out->written = register_of(decoder, first);
	out->stores = first->type == X86_OP_MEM;
	out->is_plain = (out->stores || out->written != NO_REGISTER || first->size == 16) &&
			out->written != SP &&
			(raw->id == X86_INS_LEA || touches_only_resident_memory(code, raw));
	if (raw->id == X86_INS_MOV && first->size == 8)
		out->copied = register_of(decoder, second);
	if (raw->id == X86_INS_POP)
		out->popped = first->size;
	if (raw->id == X86_INS_ADD && first->type == X86_OP_REG && first->reg == X86_REG_RSP &&
	    second->type == X86_OP_IMM && second->imm > 0 &&
	    second->imm < PG_MAX_FRAME_OFFSET / (MAX_SKIPPED + 1)) {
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
	case X86_INS_INT3:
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
	out->probing = x86_probing(code->binary, raw->bytes, raw->size);
	out->clobbers = clobbers_of(decoder, raw);
	if (out->flow == FLOW_JUMP || out->flow == FLOW_BRANCH) {
		out->target = x86->operands[0].imm;
		out->condition = condition_of(x86);
	} else if (out->flow == FLOW_CALL && x86->operands[0].type == X86_OP_IMM) {
		out->target = x86->operands[0].imm;
	} else if (out->flow == FLOW_INDIRECT) {
		out->is_switch = is_switch(code, decoder, raw, history);
	} else if (out->flow == FLOW_ON) {
		out->target = loaded_address(raw);
		describe_effects(code, decoder, raw, out);
	}
	history->summed &= out->flow == FLOW_ON ? ~(1U << out->written) : 0;
	if ((raw->id == X86_INS_ADD && x86->operands[1].type == X86_OP_REG) ||
	    (raw->id == X86_INS_LEA && x86->operands[1].mem.index != X86_REG_INVALID))
		history->summed |= 1U << out->written;
}

/* BYTES has MAX_INSTRUCTION_SIZE of padding after the range. */
static bool decode(struct code *code, const struct disassembler *decoder, const uint8_t *bytes,
		   struct range range)
{
	struct history history = {.range = range};
	uint64_t address = range.start;

	while (address < range.end) {
		const uint8_t *at = bytes + (address - range.start);
		struct instruction instruction = {
			.address = address,
			.size = x86_vector_length(at),
			.written = NO_REGISTER,
			.copied = NO_REGISTER,
		};
		size_t left = range.end - address;
		uint64_t next = address;

		if (instruction.size) {
			instruction.clobbers = vector_clobbers(at);
			instruction.is_plain = !memcmp(at, "\xc5\xf8\x77", 3); /* vzeroupper */
		} else if (cs_disasm_iter(decoder->handle, &at, &left, &next,
					  decoder->instruction)) {
			describe(code, decoder->handle, decoder->instruction, &history,
				 &instruction);
		} else {
			break;
		}
		vec_push(&code->instructions, instruction);
		address += instruction.size;
	}
	return address == range.end;
}

bool code_add(struct code *code, struct range range)
{
	size_t size = range.end - range.start;
	size_t before = code->instructions.count;
	struct disassembler decoder;

	if (!size || size > MAX_FUNCTION_SIZE)
		return false;

	auto_free uint8_t *bytes = xcalloc(size + MAX_INSTRUCTION_SIZE, 1);

	if (!binary_read(code->binary, range.start, bytes, size) || !disassembler_open(&decoder))
		return false;

	const bool is_whole = decode(code, &decoder, bytes, range);

	disassembler_close(&decoder);
	if (is_whole)
		vec_push(&code->parts,
			 (struct part){range, before, code->instructions.count - before});
	else
		code->instructions.count = before;
	return is_whole;
}

const struct instruction *code_reach(struct code *code, uint64_t address)
{
	if (!code_holds(code, address))
		code_add(code, binary_function_at(code->binary, address));
	return code_at(code, address);
}

enum probing arch_probing_at(const struct binary *binary, uint64_t address)
{
	uint8_t bytes[MAX_INSTRUCTION_SIZE] = {};
	const uint8_t *at = bytes;
	size_t size = sizeof(bytes);
	struct disassembler decoder;

	/* The code may end sooner. */
	while (size && !binary_read(binary, address, bytes, size))
		size--;
	if (!disassembler_open(&decoder))
		return PROBING_UNSAFE;
	size = cs_disasm_iter(decoder.handle, &at, &size, &address, decoder.instruction)
		       ? decoder.instruction->size
		       : 0;
	disassembler_close(&decoder);
	return size ? x86_probing(binary, bytes, size) : PROBING_UNSAFE;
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
