/* Any bytes, as a Python process's memory and as what BPF copied of it, give a bounded stack. */
#include <string.h>

#include "symbol/runtime/python/build.h"
#include "symbol/runtime/python/python.h"
#include "symbol/runtime/python/walk.h"
#include "symbol/runtime/runtimes.h"

/* The input lies here, and so does the thread. Its first byte picks the version. */
#define BASE 0x10000
#define CODE_TYPE 0x7777
#define NATIVE_FRAMES 6
#define MAX_READS 20000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct python_copy input;
static size_t reads;

static bool read_input(const struct target_memory *memory, uint64_t address, void *out, size_t size)
{
	(void)memory;
	if (++reads > MAX_READS)
		abort();
	if (address - BASE > input.size || size > input.size - (address - BASE))
		return false;
	memcpy(out, input.bytes + (address - BASE), size);
	return true;
}

static void name(struct runtime *runtime, struct python_copy copy, enum cut_cause cut)
{
	static struct unwound_stack trace;
	const struct raw_stack raw = {.runtime_copy = copy.bytes, .runtime_size = copy.size};
	struct module *module = module_new(MODULE_FILE, "python3", NULL);
	struct resolved_site *evaluator =
		site_named(module, 0, xstrdup("_PyEval_EvalFrameDefault"));

	trace.count = NATIVE_FRAMES;
	trace.cut = cut;
	for (size_t i = 0; i < NATIVE_FRAMES; i++) {
		trace.sites[i] = evaluator;
		trace.stack_pointers[i] = i < NATIVE_FRAMES - 2 ? BASE + i * 512 : 0;
	}
	reads = 0;
	python_runtime.note(runtime, &raw);
	python_runtime.add_frames(runtime, &raw, &trace);
	if (trace.count > MAX_STACK_DEPTH || (trace.count < NATIVE_FRAMES && !trace.cut))
		abort();
	for (size_t i = 0; i < trace.count; i++)
		if (strlen(site_function(trace.sites[i])) > (size_t)4 * UINT16_MAX)
			abort();
	site_free(evaluator);
	module_release(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct python_build *build = xcalloc(1, sizeof(*build));
	const uint8_t choice = size ? data[0] : 0;

	build->build.ops = &python_runtime;
	build->python.code_type = CODE_TYPE;
	build->python.layout = *python_layout(11 + choice % 4);
	python_codes_init(&build->codes);

	struct runtime *runtime = runtime_open(&build->build, 0, 0);
	auto_free struct python_reader *reader = python_reader_new(runtime, &build->python);

	input = (struct python_copy){data, size};
	reads = 0;
	runtime->memory.read = read_input;
	name(runtime, python_read_thread(reader, BASE), choice & 4 ? CUT_COPY : CUT_NONE);
	name(runtime, input, choice & 4 ? CUT_COPY : CUT_NONE);
	runtime_close(runtime);
	return 0;
}
