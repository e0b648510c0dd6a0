#include "symbol/runtime/python/build.h"

#include <string.h>

#include "arch/machine.h"

#define KNOWN_VERSIONS "3.11 to 3.14"
#define TYPE_BASIC_SIZE 32
#define FINAL_RELEASE 0xf
/* From 3.13, _PyRuntime starts with a table of offsets for debuggers. */
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 2
#define DEBUG_WORDS 48

/* The indexes of words in that table. */
struct debug_offsets {
	uint8_t current_frame;
	uint8_t thread_id;
	uint8_t frame_previous;
	uint8_t frame_code;
	uint8_t frame_instruction;
	uint8_t frame_owner;
	uint8_t code_file;
	uint8_t code_name;
	uint8_t code_line_table;
	uint8_t code_first_line;
};

struct python_version {
	unsigned int minor;
	struct pg_python_layout layout;
	struct debug_offsets debug;
};

/* From each version's headers. */
static const struct python_version VERSIONS[] = {
	{11,
	 {.state_thread_id = 152,
	  .state_cframe = 56,
	  .current_frame = 8,
	  .outer_cframe = 16,
	  .frame_code = 32,
	  .frame_previous = 48,
	  .frame_mark = 68,
	  .code_first_line = 72,
	  .code_first_traceable = 168,
	  .code_instructions = 184,
	  .ascii_text = 48,
	  .wide_text = 72},
	 {0}},
	{12,
	 {.state_thread_id = 136,
	  .state_cframe = 56,
	  .current_frame = 0,
	  .frame_code = 0,
	  .frame_previous = 8,
	  .frame_mark = 70,
	  .code_first_line = 68,
	  .code_version = 92,
	  .code_first_traceable = 176,
	  .code_instructions = 192,
	  .ascii_text = 40,
	  .wide_text = 56},
	 {0}},
	{13,
	 {.state_thread_id = 152,
	  .current_frame = 72,
	  .frame_code = 0,
	  .frame_previous = 8,
	  .frame_mark = 70,
	  .code_first_line = 68,
	  .code_version = 92,
	  .code_first_traceable = 184,
	  .code_instructions = 200,
	  .ascii_text = 40,
	  .wide_text = 56},
	 {23, 24, 29, 30, 31, 33, 35, 37, 38, 39}},
	{14,
	 {.state_thread_id = 152,
	  .current_frame = 72,
	  .frame_code = 0,
	  .frame_previous = 8,
	  .frame_mark = 74,
	  .code_first_line = 68,
	  .code_version = 92,
	  .code_first_traceable = 192,
	  .code_instructions = 208,
	  .ascii_text = 40,
	  .wide_text = 56},
	 {26, 27, 32, 33, 34, 36, 40, 42, 43, 44}},
};

static const struct python_version *version_of(unsigned int minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(VERSIONS); i++)
		if (VERSIONS[i].minor == minor)
			return &VERSIONS[i];
	return NULL;
}

const struct pg_python_layout *python_layout(unsigned int minor)
{
	const struct python_version *version = version_of(minor);

	return version ? &version->layout : NULL;
}

static bool offsets_agree(const struct python_version *version, const uint64_t *words)
{
	const struct pg_python_layout *layout = &version->layout;
	const struct debug_offsets *at = &version->debug;

	return !memcmp(words, DEBUG_COOKIE, sizeof(*words)) &&
	       words[at->current_frame] == layout->current_frame &&
	       words[at->thread_id] == layout->state_thread_id &&
	       words[at->frame_previous] == layout->frame_previous &&
	       words[at->frame_code] == layout->frame_code &&
	       words[at->frame_instruction] == PYTHON_FRAME_INSTRUCTION &&
	       words[at->frame_owner] == layout->frame_mark &&
	       words[at->code_file] == PYTHON_CODE_FILE &&
	       words[at->code_name] == PYTHON_CODE_NAME &&
	       words[at->code_line_table] == PYTHON_CODE_LINE_TABLE &&
	       words[at->code_first_line] == layout->code_first_line;
}

/* NUMBER is as sys.hexversion. Fills in the layout, or else says why not. */
static const char *find_layout(struct python_build *build, const struct binary *binary,
			       uint32_t number)
{
	const struct python_version *version =
		number >> 24 == 3 ? version_of(number >> 16 & 0xff) : NULL;
	uint64_t words[DEBUG_WORDS] = {0};
	uint64_t code_size = 0;

	if (!version)
		return "perfgate reads Python " KNOWN_VERSIONS;
	if ((number >> 4 & 0xf) != FINAL_RELEASE)
		return "it is a pre-release, whose layout perfgate does not know";
#ifndef MUSL_KEY_VALUES
	/* Only glibc's symbols have versions. */
	if (!binary_has_section(binary, ".gnu.version_r"))
		return "on " ARCH_NAME ", perfgate reads only builds that use glibc";
#endif
	binary_read(binary, build->state.start, words, sizeof(words));
	binary_read(binary, build->python.code_type + TYPE_BASIC_SIZE, &code_size,
		    sizeof(code_size));
	if (version->debug.current_frame && words[DEBUG_FREE_THREADED])
		return "perfgate does not read free-threaded builds";
	if (code_size != version->layout.code_instructions ||
	    (version->debug.current_frame && !offsets_agree(version, words)))
		return "its objects are not laid out as in a usual build of that version";
	build->python.layout = version->layout;
	return NULL;
}

struct runtime_build *python_recognise(struct binary *binary)
{
	/* A program that only uses the library may have a copy of its data, but not of its code. */
	if (!binary_export(binary, "PyEval_EvalCode").start || !binary->segments.count)
		return NULL;

	struct python_build *build = xcalloc(1, sizeof(*build));
	const GElf_Phdr *last = &binary->segments.items[binary->segments.count - 1];
	const uint64_t number_at = binary_export(binary, "Py_Version").start;
	uint32_t number = 0;

	python_codes_init(&build->codes);
	build->state = binary_export(binary, "_PyRuntime");
	build->python = (struct pg_python){
		.code_type = binary_export(binary, "PyCode_Type").start,
		.file_start = binary->segments.items[0].p_vaddr,
		.file_end = last->p_vaddr + last->p_memsz,
	};
	if (number_at && binary_read(binary, number_at, &number, sizeof(number)))
		build->build.name = xasprintf("Python %u.%u.%u", number >> 24, number >> 16 & 0xff,
					      number >> 8 & 0xff);
	else
		build->build.name = xstrdup("Python before 3.11");

	const char *refusal = find_layout(build, binary, number);

	build->build.refusal = refusal ? xstrdup(refusal) : NULL;
	return &build->build;
}
