/* A goroutine and its stack may hold anything. BPF runs the same walk. */
#include <stdint.h>
#include <string.h>

#include "runtime/go_walk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
	const uint8_t *data;
	size_t size;
	size_t reads;
} process;

/* The input is repeated, so that any pointer leads somewhere. */
static inline void go_read(const struct go_walk *walk, void *out, __u32 size, __u64 address)
{
	(void)walk;
	process.reads++;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = process.data[(address + i) % process.size];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct go_walk walk = {};
	size_t callers = 0;

	if (size < sizeof(walk.go))
		return 0;
	memcpy(&walk.go, data, sizeof(walk.go));
	process.data = data;
	process.size = size;
	process.reads = 0;

	const __u64 sp = go_word(&walk, GO_SAVED_SP);

	go_begin(&walk, 0, sp);
	while (go_next_caller(&walk))
		callers++;
	go_has_stayed(&walk, 0, sp);
	if (callers != walk.saved.count || callers > GO_MAX_CALLERS ||
	    process.reads > 2 * GO_MAX_CALLERS)
		__builtin_trap();
	return 0;
}
