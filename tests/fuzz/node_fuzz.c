/* V8's heap may hold anything, and so may the symbols that describe it. */
#include "generated_code.h"
#include "symbol/runtime/node/layout.h"
#include "symbol/runtime/node/node.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct node_build build = {{.ops = &node_runtime}, .builtins = {0, 1}};
	int32_t *offsets = (int32_t *)&build.layout;

	if (size < MIN_INPUT_BYTES)
		return 0;
	build.version = data[size - 3];
	for (size_t i = 0; i < sizeof(build.layout) / sizeof(*offsets); i++)
		offsets[i] = (data[size - 4 - i] ^ 128) - 128;
	build.bytecode_count = MIN_INPUT_BYTES / OPERAND_SCALES;
	memcpy(build.bytecode_sizes, data, MIN_INPUT_BYTES);
	fuzz_runtime(&build.common, data, size, NULL);
	return 0;
}
