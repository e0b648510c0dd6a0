/* A64's encodings. capstone 4 lacks those since Armv8.1, and a mask is enough to tell each. */
#include "arch/arm64/arm64.h"

#define EVERY_REGISTER UINT32_MAX

/* The first row that fits counts. */
static const struct {
	uint32_t mask;
	uint32_t value;
	enum a64_kind kind;
} encodings[] = {
	{0xfc000000, 0x14000000, A64_B},
	{0xfc000000, 0x94000000, A64_BL},
	{0xff000010, 0x54000000, A64_B_COND},
	{0xff000010, 0x54000010, A64_BC_COND},
	{0x7e000000, 0x34000000, A64_CBZ},
	{0x7e000000, 0x36000000, A64_TBZ},
	{0xfefff000, 0xd61f0000, A64_BR},
	{0xfefff000, 0xd63f0000, A64_BLR},
	{0xfffff000, 0xd65f0000, A64_RET},
	{0xffe0001f, 0xd4000001, A64_SVC},
	{0xff000000, 0xd4000000, A64_TRAP},
	{0xfffff01f, 0xd503201f, A64_HINT},
	{0xffc00000, 0xd5000000, A64_SYSTEM},
	{0x1c000000, 0x14000000, A64_UNKNOWN},

	{0x9f000000, 0x10000000, A64_ADR},
	{0x9f000000, 0x90000000, A64_ADRP},
	{0x1f800000, 0x11000000, A64_ADD_IMMEDIATE},
	{0x1c000000, 0x10000000, A64_ARITHMETIC},
	{0xffe0ffe0, 0xaa0003e0, A64_MOV},
	{0xff000000, 0x8b000000, A64_ADD_REGISTER},
	{0x1fe00000, 0x1a400000, A64_COMPARE_IF},
	{0x0e000000, 0x0a000000, A64_ARITHMETIC},

	{0x3b000000, 0x18000000, A64_LITERAL},
	{0x3fa00000, 0x08000000, A64_EXCLUSIVE},
	{0xbfa00000, 0x88200000, A64_EXCLUSIVE},
	{0x3a000000, 0x28000000, A64_PAIR},
	{0x3b000000, 0x39000000, A64_SINGLE},
	{0x3b200000, 0x38000000, A64_SINGLE},
	{0x3b200c00, 0x38200800, A64_INDEXED},
	{0x0a000000, 0x08000000, A64_MEMORY_OTHER},

	{0x0e000000, 0x0e000000, A64_VECTOR},
	{0x1e000000, 0x04000000, A64_SCALABLE},
	{0x9e000000, 0x80000000, A64_SCALABLE},
};

struct a64_instruction a64_decode(uint32_t word)
{
	for (size_t i = 0; i < ARRAY_SIZE(encodings); i++)
		if ((word & encodings[i].mask) == encodings[i].value)
			return (struct a64_instruction){word, encodings[i].kind};
	return (struct a64_instruction){word, A64_TRAP};
}

/* A switch adds an entry of its table to the address of a case. */
bool a64_is_switch(struct a64_instruction before, struct a64_instruction jump)
{
	return jump.kind == A64_BR && before.kind == A64_ADD_REGISTER &&
	       a64_rd(before.word) == a64_rn(jump.word);
}

uint64_t a64_target(struct a64_instruction instruction, uint64_t address)
{
	const uint32_t word = instruction.word;
	const int64_t nearby = a64_signed(word, 5, 19) * INSTRUCTION_BYTES;

	switch (instruction.kind) {
	case A64_B:
	case A64_BL:
		return address + a64_signed(word, 0, 26) * INSTRUCTION_BYTES;
	case A64_B_COND:
	case A64_BC_COND:
	case A64_CBZ:
		return address + nearby;
	case A64_TBZ:
		return address + a64_signed(word, 5, 14) * INSTRUCTION_BYTES;
	case A64_ADR:
		return address + nearby + a64_field(word, 29, 2);
	case A64_ADRP:
		return (address & -PAGE_BYTES) + (nearby + a64_field(word, 29, 2)) * PAGE_BYTES;
	default:
		return 0;
	}
}

int64_t a64_addend(uint32_t word)
{
	const int64_t amount = (int64_t)a64_field(word, 10, 12) << 12 * a64_field(word, 22, 1);

	return a64_field(word, 30, 1) ? -amount : amount;
}

/* MODE is 1 for a writeback after the access, and 3 for one before it. */
static void place_access(struct a64_access *access, int64_t amount, unsigned int mode)
{
	access->offset = mode == 1 ? 0 : amount;
	access->writeback = mode & 1 ? amount : 0;
}

struct a64_access a64_access_of(struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;
	const unsigned int size = a64_field(word, 30, 2);
	const unsigned int operation = a64_field(word, 22, 2);
	struct a64_access access = {.is_vector = a64_field(word, 26, 1), .loads = operation & 1};

	if (instruction.kind == A64_PAIR) {
		const int64_t unit = 4 << (access.is_vector ? size : size / 2);

		access.is_whole = !access.is_vector && size == 2;
		place_access(&access, a64_signed(word, 15, 7) * unit, a64_field(word, 23, 2));
		return access;
	}
	access.loads |= !access.is_vector && operation == 2 && size != 3; /* it extends the sign */
	access.is_whole = !access.is_vector && size == 3 && operation < 2;
	if (a64_field(word, 24, 1))
		access.offset = (int64_t)a64_field(word, 10, 12)
				<< (access.is_vector && operation > 1 ? 4 : size);
	else
		place_access(&access, a64_signed(word, 12, 9), a64_field(word, 10, 2));
	return access;
}

static uint32_t unless_zero(int number)
{
	return number == ZERO_REGISTER ? 0 : 1U << number;
}

/* Of the forms that set no flags: add and sub with an immediate or an extension, and bit masks. */
static bool may_write_sp(uint32_t word)
{
	return (word & 0x3f000000) == 0x11000000 || (word & 0x3f200000) == 0x0b200000 ||
	       ((word & 0x1f800000) == 0x12000000 && a64_field(word, 29, 2) != 3);
}

static uint32_t access_clobbers(struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;
	const struct a64_access access = a64_access_of(instruction);
	const uint32_t loaded = unless_zero(a64_rd(word)) |
				(instruction.kind == A64_PAIR ? unless_zero(a64_rt2(word)) : 0);

	return (access.loads && !access.is_vector ? loaded : 0) |
	       (access.writeback ? 1U << a64_rn(word) : 0);
}

/* Atomics and the like. Some take a register and the next, and some move their base on. */
static uint32_t other_memory_clobbers(uint32_t word)
{
	const uint32_t named = unless_zero(a64_rd(word)) | unless_zero(a64_rm(word));
	const bool is_vector = a64_field(word, 26, 1);

	return ((named | named << 1 | 1U << a64_rt2(word) | 1U << a64_rn(word)) &
		~(1U << REGISTER_SP)) |
	       (is_vector && a64_field(word, 23, 1) ? 1U << a64_rn(word) : 0);
}

/* Conversions between floating point and integers or fixed point, and moves of one element. */
static bool leaves_vectors(uint32_t word)
{
	return (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000 ||
	       (word & 0xbfe0ec00) == 0x0e002c00;
}

/* Those that sign or authenticate a pointer are the odd ones out. */
static uint32_t hint_clobbers(uint32_t word)
{
	switch (a64_field(word, 5, 7)) {
	case 7:
	case 24 ... 31:
		return 1U << REGISTER_LINK;
	case 8 ... 15:
		return 1U << 17;
	case 40: /* chkfeat */
		return 1U << 16;
	default:
		return 0;
	}
}

uint32_t a64_clobbers(struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;
	const uint32_t rd = unless_zero(a64_rd(word));

	switch (instruction.kind) {
	case A64_BL:
	case A64_BLR:
		return 1U << REGISTER_LINK;
	case A64_SVC:
		return 1U << REGISTER_RESULT;
	case A64_HINT:
		return hint_clobbers(word);
	case A64_SYSTEM:
		return a64_field(word, 21, 1) ? rd : 0;
	case A64_ADR ... A64_ADD_REGISTER:
	case A64_ARITHMETIC:
		return may_write_sp(word) ? 1U << a64_rd(word) : rd;
	case A64_PAIR:
	case A64_SINGLE:
		return access_clobbers(instruction);
	case A64_INDEXED:
		return a64_field(word, 22, 2) && !a64_field(word, 26, 1) ? rd : 0;
	case A64_LITERAL:
		return a64_field(word, 26, 1) ? 0 : rd;
	case A64_EXCLUSIVE:
	case A64_MEMORY_OTHER:
		return other_memory_clobbers(word);
	case A64_VECTOR:
		return leaves_vectors(word) ? rd : 0;
	case A64_SCALABLE:
		return (word & 0xffa0f000) == 0x04205000 ? 1U << a64_rd(word) : rd; /* addvl */
	case A64_UNKNOWN:
		return EVERY_REGISTER;
	default:
		return 0;
	}
}

uint64_t a64_plt_slot(uint32_t adrp, uint32_t next, uint64_t address)
{
	/* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
	if ((adrp & 0x9f00001f) != 0x90000010 || (next & 0xffc003ff) != 0xf9400211)
		return 0;
	return a64_target(a64_decode(adrp), address) + a64_access_of(a64_decode(next)).offset;
}
