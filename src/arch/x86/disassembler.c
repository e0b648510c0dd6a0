#include "arch/x86/disassembler.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool disassembler_open(struct disassembler *disassembler)
{
	*disassembler = (struct disassembler){0};
	pthread_mutex_lock(&lock);
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &disassembler->handle) == CS_ERR_OK) {
		cs_option(disassembler->handle, CS_OPT_DETAIL, CS_OPT_ON);
		disassembler->instruction = cs_malloc(disassembler->handle);
	}
	if (disassembler->instruction)
		return true;
	disassembler_close(disassembler);
	return false;
}

void disassembler_close(struct disassembler *disassembler)
{
	if (disassembler->instruction)
		cs_free(disassembler->instruction, 1);
	if (disassembler->handle)
		cs_close(&disassembler->handle);
	pthread_mutex_unlock(&lock);
}

size_t x86_vector_length(const uint8_t bytes[MAX_INSTRUCTION_SIZE])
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
