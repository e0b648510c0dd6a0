/*
 * What the fuzzers of runtimes that generate code share. The input is the process's memory,
 * repeated so that any pointer leads somewhere; it is also the registers and the copy of the stack.
 */
#pragma once

#include <string.h>

#include "os/clock.h"
#include "symbol/runtime/runtime.h"

#define MIN_INPUT_BYTES 256
#define MAX_READS 5000
#define FRAMES_WALKED 8

struct fuzzed_process {
	const uint8_t *data;
	size_t size;
	size_t reads; /* past MAX_READS, the process has gone */
	struct resolved_site *generated;
	struct resolved_site *in_file;
};

static struct fuzzed_process process;

static bool read_input(const struct target_memory *memory, uint64_t address, void *out, size_t size)
{
	(void)memory;
	if (!address || ++process.reads > MAX_READS || size > 16 * PAGE_BYTES)
		return false;
	process.reads += size / 64;
	for (size_t done = 0, count; done < size; done += count) {
		const size_t at = (address + done) % process.size;

		count = size - done < process.size - at ? size - done : process.size - at;
		memcpy((uint8_t *)out + done, process.data + at, count);
	}
	return true;
}

static const struct resolved_site *call_before(const struct generated_frame *frame,
					       uint64_t address)
{
	(void)frame;
	return address % 3 == 0 ? NULL : address % 3 == 1 ? process.generated : process.in_file;
}

static enum module_kind code_at(const struct generated_frame *frame, uint64_t address)
{
	const struct resolved_site *site = call_before(frame, address);

	return site ? site->location->module->kind : MODULE_UNKNOWN;
}

static void check_site(const struct resolved_site *site)
{
	if (site && (!site->location->frame_count || !*site_function(site)))
		abort();
}

static void walk_input(struct runtime *runtime, unsigned int choices)
{
	uint64_t registers[REGISTER_COUNT];

	memcpy(registers, process.data, sizeof(registers));

	const struct stack_memory memory = {registers[REGISTER_SP], process.data, process.size};
	enum step step = STEP_CALLER;

	for (int i = 0; i < FRAMES_WALKED && step == STEP_CALLER; i++) {
		struct generated_frame frame = {
			.time = now_ns(),
			.native = choices >> i & 1 ? process.in_file : process.generated,
			.memory = choices >> 8 & 1 ? NULL : &memory,
			.registers = registers,
			.exact = !i && choices >> 9 & 1,
			.has_registers = !i,
			.call_before = call_before,
			.code_at = code_at,
			.step = STEP_FAILED,
		};

		runtime->build->ops->unwind(runtime, &frame);
		check_site(frame.site);
		check_site(frame.served);
		step = frame.step;
	}
}

/* PREPARE, which may be NULL, is given the runtime once it is open. */
static void fuzz_runtime(struct runtime_build *build, const uint8_t *data, size_t size,
			 void (*prepare)(struct runtime *runtime))
{
	struct module *jit = module_new(MODULE_JIT, "[jit]", NULL);
	struct module *file = module_new(MODULE_FILE, "runtime", NULL);

	process = (struct fuzzed_process){data, size, 0, site_named(jit, 0, xstrdup("[jit]")),
					  site_named(file, 0, xstrdup("builtin"))};
	process.in_file->location->frames[0].role = FRAME_RUNTIME;

	struct runtime *runtime =
		build->ops->open(&(struct runtime){build, .memory = {read_input, 0}});

	if (prepare)
		prepare(runtime);
	/* Once afresh, once from the caches, and once after the process has gone. */
	for (int round = 0; round < 3; round++) {
		process.reads = round == 2 ? MAX_READS : 0;
		walk_input(runtime, data[size - 1] << 8 | data[size - 2]);
		build->ops->forget_before(runtime, 0);
	}
	build->ops->close(runtime);
	free(runtime);
	site_free(process.generated);
	site_free(process.in_file);
	module_release(jit);
	module_release(file);
}
