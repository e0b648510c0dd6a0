#include "elf/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

/* base/memory.h clashes with libiberty.h, which declares the same xstrndup(). */

struct demangled {
	jmp_buf full;
	size_t length;
	char text[MAX_NAME_BYTES];
};

/* Back-references let a short name expand exponentially, so the demangler has to be stopped. */
static void append(const char *text, size_t length, void *context)
{
	struct demangled *output = context;
	const size_t room = sizeof(output->text) - output->length;
	const size_t taken = length < room ? length : room;

	memcpy(output->text + output->length, text, taken);
	output->length += taken;
	if (taken < length)
		longjmp(output->full, 1);
}

static int demangle_into(struct demangled *output, const char *name, int options)
{
	if (setjmp(output->full))
		return 1;
	/* Rust goes first: its older names are valid C++ names too. */
	output->length = 0;
	if (rust_demangle_callback(name, DMGL_NO_OPTS, append, output))
		return 1;
	output->length = 0;
	return cplus_demangle_v3_callback(name, options, append, output);
}

static char *demangle_with(const char *name, int options)
{
	struct demangled output;

	if (name[0] == '_' && strnlen(name, MAX_NAME_BYTES) < MAX_NAME_BYTES &&
	    demangle_into(&output, name, options))
		return xstrndup(output.text, output.length);
	return xstrndup(name, MAX_NAME_BYTES);
}

char *demangle(const char *name)
{
	return demangle_with(name, DMGL_NO_OPTS);
}

char *demangle_signature(const char *name)
{
	return demangle_with(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}
