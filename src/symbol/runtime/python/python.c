#include "symbol/runtime/python/python.h"

static struct runtime_build *recognise(struct binary *binary)
{
	uint32_t version;

	if (!binary_read(binary, binary_export(binary, "Py_Version").start, &version,
			 sizeof(version)) ||
	    !binary_export(binary, "_PyRuntime").start)
		return NULL;

	struct runtime_build *build = xcalloc(1, sizeof(*build));

	build->name = xasprintf("Python %u.%u.%u", version >> 24, version >> 16 & 0xff,
				version >> 8 & 0xff);
	build->refusal = xstrdup("perfgate does not know this version");
	return build;
}

const struct runtime_ops python_runtime = {
	.library = "libpython",
	.recognise = recognise,
};
