#include "arch/disassembler.h"

#include <pthread.h>

#include "arch/machine.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool disassembler_open(struct disassembler *disassembler)
{
	*disassembler = (struct disassembler){0};
	pthread_mutex_lock(&lock);
	if (cs_open(ARCH_CAPSTONE, &disassembler->handle) == CS_ERR_OK) {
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

size_t disassembler_decode(struct disassembler *disassembler, const uint8_t *bytes, size_t size,
			   uint64_t address)
{
	cs_insn *instruction = disassembler->instruction;

	return cs_disasm_iter(disassembler->handle, &bytes, &size, &address, instruction)
		       ? instruction->size
		       : 0;
}
