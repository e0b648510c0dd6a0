#include "arch/x86/disassembler.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct disassembler only;

struct disassembler *disassembler_lock(void)
{
	pthread_mutex_lock(&lock);
	if (!only.handle && cs_open(CS_ARCH_X86, CS_MODE_64, &only.handle) == CS_ERR_OK) {
		cs_option(only.handle, CS_OPT_DETAIL, CS_OPT_ON);
		only.instruction = cs_malloc(only.handle);
	}
	if (only.instruction)
		return &only;
	disassembler_unlock();
	return NULL;
}

void disassembler_unlock(void)
{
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
