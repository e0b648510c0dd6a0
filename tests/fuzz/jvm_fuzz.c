/* A JVM's memory may hold anything. */
#include "generated_code.h"
#include "symbol/runtime/jvm/jvm.h"
#include "symbol/runtime/jvm/vm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No input would spell out the tables, so after the try at opening, it gives the offsets. */
static void give_layout(struct runtime *runtime)
{
	struct jvm *jvm = container_of(runtime, struct jvm, common);
	uint64_t *offsets = (uint64_t *)&jvm->layout;
	const size_t count = sizeof(jvm->layout) / sizeof(*offsets);

	process.reads = 0;
	for (size_t i = 0; i < count; i++)
		offsets[i] = process.data[process.size - 4 - i] * 2 % MAX_HOTSPOT_STRUCT;
	jvm->layout.pc_size = jvm->layout.pc_size ?: 1;
	jvm->unloaded_counter = hotspot_find_counter(runtime, &jvm->layout, "n");
	jvm->keeps_frame_pointers = hotspot_flag_is_on(runtime, &jvm->layout, "n");
	jvm->code = (struct range){1, UINT64_MAX};
	jvm->heaps[0] = (struct code_heap){jvm->code, 1, 7};
	jvm->call_stub_return = 1;
	jvm->is_ready = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const unsigned int versions[] = {17, 21, 25};

	if (size < MIN_INPUT_BYTES)
		return 0;

	struct jvm_build build = {{.ops = &jvm_runtime},
				  .version = versions[data[size - 3] % ARRAY_SIZE(versions)]};

	for (int i = 0; i < EXPORT_COUNT; i++)
		build.exports[i] = sizeof(uint64_t) * (REGISTER_COUNT + i);
	fuzz_runtime(&build.common, data, size, give_layout);
	return 0;
}
