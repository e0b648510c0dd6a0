#include "arch/elf.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "os/files.h"

#define BND_PREFIX 0xf2
#define PLT_JUMP_BYTES 6
#define PLT_ENTRY_ALIGNMENT 8

bool arch_is_landing_pad(const uint8_t code[LANDING_PAD_BYTES])
{
	return !memcmp(code, "\xf3\x0f\x1e\xfa", LANDING_PAD_BYTES);
}

size_t arch_plt_entry_size(const uint8_t *code, size_t size, size_t declared)
{
	(void)code;
	(void)size;
	return declared == 8 ? 8 : 16;
}

uint64_t arch_plt_slot(const uint8_t *code, size_t size, uint64_t address)
{
	size_t at = arch_is_landing_pad(code) ? LANDING_PAD_BYTES : 0;
	int32_t distance;

	at += code[at] == BND_PREFIX;
	if (at + PLT_JUMP_BYTES > size || memcmp(code + at, "\xff\x25", 2) != 0)
		return 0;
	memcpy(&distance, code + at + 2, sizeof(distance));
	return address + at + PLT_JUMP_BYTES + distance;
}

/* The jump follows at most a bnd prefix and an endbr64. */
uint64_t arch_plt_entry(uint64_t end)
{
	return (end - PLT_JUMP_BYTES) & -PLT_ENTRY_ALIGNMENT;
}

static bool machine_has_shadow_stacks;

static void look_for_shadow_stacks(void)
{
	auto_free char *first_cpu = file_read_at(AT_FDCWD, "/proc/cpuinfo", 8192);

	machine_has_shadow_stacks = first_cpu && strstr(first_cpu, " user_shstk");
}

bool arch_may_use_shadow_stack(const uint8_t *notes, size_t size)
{
	static const uint32_t property[] = {GNU_PROPERTY_X86_FEATURE_1_AND, sizeof(uint32_t)};
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const uint8_t *found = memmem(notes, size - 1, property, sizeof(property));

	if (!found || !(found[sizeof(property)] & GNU_PROPERTY_X86_FEATURE_1_SHSTK))
		return false;
	pthread_once(&once, look_for_shadow_stacks);
	return machine_has_shadow_stacks;
}
