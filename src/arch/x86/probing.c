/*
 * The instructions that the kernel is known to run correctly under a probe, from its decoder in
 * arch/x86/kernel/uprobes.c. That goes by the opcode byte alone. So it takes an AVX instruction, or
 * an exchange with r8, for the jump or the nop that has the same byte, and skips it.
 */
#include "arch/x86/x86.h"

enum prefix {
	PREFIX_OPERAND_SIZE = 1 << 0,
	PREFIX_REPEAT = 1 << 1,
	PREFIX_THREAD_SEGMENT = 1 << 2,
	PREFIX_REX = 1 << 3,
};

/* Any other prefix, such as lock or notrack, is then taken for an opcode that is not listed. */
static unsigned int read_prefixes(const uint8_t **at, const uint8_t *last)
{
	unsigned int prefixes = 0;

	for (; *at < last; (*at)++) {
		if (**at == 0x66)
			prefixes |= PREFIX_OPERAND_SIZE;
		else if (**at == 0xf2 || **at == 0xf3)
			prefixes |= PREFIX_REPEAT;
		else if (**at == 0x64)
			prefixes |= PREFIX_THREAD_SEGMENT;
		else
			break;
	}
	if (*at < last && (**at & 0xf0) == 0x40) {
		prefixes |= PREFIX_REX;
		(*at)++;
	}
	return prefixes;
}

static enum probing probing_if(bool is_safe, enum probing probing)
{
	return is_safe ? probing : PROBING_UNSAFE;
}

/* OPCODE follows 0x0f. */
static enum probing probing_of_two_bytes(uint8_t opcode, unsigned int prefixes, size_t size)
{
	switch (opcode) {
	case 0x80 ... 0x8f: /* branches */
		return probing_if(!(prefixes & ~PREFIX_REPEAT), PROBING_EMULATED);
	/* From Linux 6.18 a long nop may become a call, which overwrites the red zone. */
	case 0x1f:
		return probing_if(size != 5 && size < 10, PROBING_STEPPED);
	case 0x10 ... 0x18: /* SSE moves, prefetch */
	case 0x1e:	    /* endbr64 */
	case 0x28 ... 0x2f: /* SSE */
	case 0x31:	    /* rdtsc */
	case 0x38:	    /* three-byte SSE */
	case 0x3a:
	case 0x40 ... 0x76: /* cmov, SSE */
	case 0x7c ... 0x7f:
	case 0x90 ... 0x9f: /* setcc */
	case 0xa3 ... 0xa5: /* bit tests, double shifts, imul */
	case 0xab ... 0xad:
	case 0xaf:
	case 0xb3:
	case 0xb6 ... 0xb8: /* movzx, bit counts, movsx */
	case 0xba ... 0xbf:
	case 0xc2 ... 0xc6: /* SSE, bswap */
	case 0xc8 ... 0xf6:
	case 0xf8 ... 0xfe:
		return PROBING_STEPPED;
	default:
		return PROBING_UNSAFE;
	}
}

/* A probed call leaves a shadow stack without its true return address, and the return faults. */
enum probing x86_probing(const uint8_t *bytes, size_t size, bool has_shadow_stack)
{
	const uint8_t *at = bytes;
	const unsigned int prefixes = read_prefixes(&at, bytes + size - 1);
	const uint8_t next = at + 1 < bytes + size ? at[1] : 0;
	const unsigned int operation = next >> 3 & 7;
	const bool is_bare = !(prefixes & ~PREFIX_REPEAT);

	switch (*at) {
	case 0x0f:
		return probing_of_two_bytes(next, prefixes, size);
	case 0x50 ... 0x57: /* push */
		return size == 1 || (size == 2 && *bytes == 0x41) ? PROBING_EMULATED
								  : PROBING_STEPPED;
	case 0x90:
		return probing_if(!(prefixes & PREFIX_REX), PROBING_EMULATED);
	case 0xe8:
		return probing_if(size == LONG_JUMP_BYTES && !has_shadow_stack, PROBING_EMULATED);
	case 0x70 ... 0x7f: /* branches and jumps */
	case 0xe9:
	case 0xeb:
		return probing_if(is_bare, PROBING_EMULATED);
	case 0xc2 ... 0xc3: /* ret */
		return probing_if(is_bare, PROBING_STEPPED);
	case 0xff: /* inc, dec, call, jmp and push, but no far call or jump */
		return probing_if(operation == 2
					  ? !has_shadow_stack
					  : operation <= 1 || operation == 4 || operation == 6,
				  PROBING_STEPPED);
	case 0xc6 ... 0xc7: /* mov, but not xbegin or xabort */
		return probing_if(!operation, PROBING_STEPPED);
	case 0x00 ... 0x0e: /* arithmetic */
	case 0x10 ... 0x3f:
		return probing_if((*at & 7) < 6, PROBING_STEPPED);
	case 0x58 ... 0x5f: /* pop */
	case 0x63:	    /* movsxd */
	case 0x68 ... 0x6b: /* push, imul */
	case 0x80 ... 0x81: /* arithmetic, test, xchg, mov, lea */
	case 0x83 ... 0x8b:
	case 0x8d:
	case 0x91 ... 0x99: /* xchg, sign extensions */
	case 0xa8 ... 0xa9: /* test */
	case 0xb0 ... 0xc1: /* mov, shifts */
	case 0xc9:	    /* leave */
	case 0xd0 ... 0xd3: /* shifts */
	case 0xd8 ... 0xdf: /* x87 */
	case 0xf6 ... 0xf7: /* test, not, neg, mul, div */
	case 0xfe:	    /* inc, dec */
		return PROBING_STEPPED;
	default:
		return PROBING_UNSAFE;
	}
}
