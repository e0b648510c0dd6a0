/* Decoding: by capstone, but for the vector instructions that it lacks. */
#include <string.h>

#include "arch/x86/disassembler.h"
#include "arch/x86/x86.h"

#define EVERY_REGISTER ((1U << GENERAL_REGISTERS) - 1)
#define LOCK_PREFIX 0xf0
#define NOTRACK_PREFIX 0x3e

static uint32_t bit_of(int number)
{
	return number == NO_REGISTER ? 0 : 1U << number;
}

/* Instructions number the first eight registers in an order of their own. */
static uint32_t encoded_bit(unsigned int field)
{
	static const uint8_t numbers[] = {AX, CX, DX, BX, SP, BP, SI, DI};

	return 1U << (field < ARRAY_SIZE(numbers) ? numbers[field] : field);
}

static int general_register(csh decoder, unsigned int id)
{
	unsigned int size;
	const int number = x86_register_named(cs_reg_name(decoder, id) ?: "", &size);

	return number < GENERAL_REGISTERS ? number : NO_REGISTER;
}

size_t x86_vector_length(const uint8_t bytes[MAX_INSTRUCTION_BYTES])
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

/* Of a VEX or EVEX instruction. Few write a general register, and those name it in one field. */
static uint32_t vector_clobbers(const uint8_t *bytes)
{
	const size_t prefix = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : 4;
	const unsigned int map = prefix == 2 ? 1 : bytes[1] & (prefix == 3 ? 0x1f : 0x07);
	const uint8_t opcode = bytes[prefix];
	const uint8_t modrm = bytes[prefix + 1];
	/* The extensions of the fields are stored inverted. */
	const uint32_t reg = encoded_bit((modrm >> 3 & 7) | (bytes[1] & 0x80 ? 0 : 8));
	const uint32_t rm =
		modrm >> 6 != 3
			? 0
			: encoded_bit((modrm & 7) | (prefix == 2 || bytes[1] & 0x20 ? 0 : 8));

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
		return reg | encoded_bit(~bytes[2] >> 3 & 15);
	case 0x360 ... 0x363: /* string comparisons */
		return 1U << CX;
	default:
		return map > 3 ? EVERY_REGISTER : 0;
	}
}

static uint32_t clobbers_of(csh decoder, const cs_insn *raw)
{
	cs_regs read, written;
	uint8_t read_count, written_count;
	uint32_t clobbers = 0;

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
		clobbers |= bit_of(general_register(decoder, written[i]));
	return clobbers;
}

static int register_of(csh decoder, const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG ? general_register(decoder, operand->reg) : NO_REGISTER;
}

/* A page fault in an instruction that a probe skips could be the window's whole story. */
static bool touches_only_resident_memory(const cs_insn *raw, struct instruction *out)
{
	const cs_x86 *x86 = &raw->detail->x86;

	for (int i = 0; i < x86->op_count; i++) {
		const x86_op_mem *memory = &x86->operands[i].mem;

		if (x86->operands[i].type != X86_OP_MEM)
			continue;
		out->uses_frame |= memory->base == X86_REG_RBP;
		if (memory->index != X86_REG_INVALID ||
		    (memory->base != X86_REG_RBP && memory->base != X86_REG_RSP &&
		     memory->base != X86_REG_RIP && memory->segment != X86_REG_FS))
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
		out->is_padding = raw->id == X86_INS_NOP;
		return;
	case X86_INS_CMP:
	case X86_INS_TEST:
		out->is_plain = touches_only_resident_memory(raw, out);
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
			(raw->id == X86_INS_LEA || touches_only_resident_memory(raw, out));
	if (raw->id == X86_INS_MOV && first->size == 8)
		out->copied = register_of(decoder, second);
	if (raw->id == X86_INS_POP)
		out->popped = first->size;
	if (raw->id == X86_INS_ADD && first->type == X86_OP_REG && first->reg == X86_REG_RSP &&
	    second->type == X86_OP_IMM && second->imm > 0) {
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

/* SUMMED has the registers that last got the sum of two: a table and an entry of it. */
static void describe_indirect_jump(csh decoder, const cs_insn *raw, uint32_t summed,
				   struct instruction *out)
{
	const cs_x86_op *operand = &raw->detail->x86.operands[0];

	if (raw->bytes[0] == NOTRACK_PREFIX)
		out->is_switch = true;
	else if (operand->type == X86_OP_REG)
		out->is_switch = summed & bit_of(register_of(decoder, operand));
	else if (operand->mem.base == X86_REG_INVALID && operand->mem.scale == WORD_BYTES)
		out->table = operand->mem.disp;
}

static void describe(csh decoder, const cs_insn *raw, uint32_t *summed, struct instruction *out)
{
	const cs_x86 *x86 = &raw->detail->x86;

	out->size = raw->size;
	out->flow = flow_of(decoder, raw);
	out->has_optional_prefix = raw->bytes[0] == LOCK_PREFIX;
	out->clobbers = clobbers_of(decoder, raw);
	if (out->flow == FLOW_JUMP || out->flow == FLOW_BRANCH) {
		out->target = x86->operands[0].imm;
		out->condition = condition_of(x86);
	} else if (out->flow == FLOW_CALL && x86->operands[0].type == X86_OP_IMM) {
		out->target = x86->operands[0].imm;
	} else if (out->flow == FLOW_INDIRECT) {
		describe_indirect_jump(decoder, raw, *summed, out);
	} else if (out->flow == FLOW_ON) {
		out->target = loaded_address(raw);
		describe_effects(decoder, raw, out);
	}
	*summed &= out->flow == FLOW_ON ? ~bit_of(out->written) : 0;
	if ((raw->id == X86_INS_ADD && x86->operands[1].type == X86_OP_REG) ||
	    (raw->id == X86_INS_LEA && x86->operands[1].mem.index != X86_REG_INVALID))
		*summed |= bit_of(out->written);
}

bool arch_decode(const struct machine_code *code, struct instructions *instructions)
{
	struct disassembler *decoder = disassembler_lock();
	uint32_t summed = 0;
	size_t done = 0;

	if (!decoder)
		return false;
	while (done < code->size) {
		const uint8_t *at = code->bytes + done;
		struct instruction instruction = {
			.address = code->address + done,
			.size = x86_vector_length(at),
			.written = NO_REGISTER,
			.copied = NO_REGISTER,
		};

		if (instruction.size) {
			instruction.clobbers = vector_clobbers(at);
			instruction.is_plain = !memcmp(at, "\xc5\xf8\x77", 3); /* vzeroupper */
		} else if (disassembler_decode(decoder, at, code->size - done,
					       instruction.address)) {
			describe(decoder->handle, decoder->instruction, &summed, &instruction);
			instruction.probing =
				x86_probing(at, instruction.size, code->has_shadow_stack);
		} else {
			break;
		}
		vec_push(instructions, instruction);
		done += instruction.size;
	}
	disassembler_unlock();
	return done == code->size;
}

enum probing arch_probing(const struct machine_code *code)
{
	struct disassembler *decoder = disassembler_lock();

	if (!decoder)
		return PROBING_UNSAFE;

	const size_t size = disassembler_decode(decoder, code->bytes, code->size, code->address);

	disassembler_unlock();
	return size ? x86_probing(code->bytes, size, code->has_shadow_stack) : PROBING_UNSAFE;
}
