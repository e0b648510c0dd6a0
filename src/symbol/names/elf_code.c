#include "symbol/names/elf_code.h"

#include <inttypes.h>

#include "elf/debug_file.h"
#include "elf/file.h"
#include "base/vec.h"
#include "arch/machine.h"
#include "elf/debug_info.h"
#include "elf/eh_frame.h"
#include "symbol/names/go_code.h"
#include "symbol/unwind/inference.h"
#include "base/text.h"
#include "elf/function_index.h"
#include "arch/unwind.h"

/* The dynamic linker's entry has no unwind rule, and makes its calls within this distance. */
#define ENTRY_POINT_BYTES 64

struct elf_code {
	VEC(struct segment) segments;
	uint64_t entry_point;
	bool native;
	struct go_table *go_table; /* or NULL */
	struct function_index functions;
	struct eh_frame *eh_frame;
	struct debug_info *debug_info;
	bool has_starts; /* they are sought on first need */
	struct function_starts starts;
};

static void read_layout(struct elf_code *code, Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			vec_push(&code->segments,
				 (struct segment){segment.p_offset, segment.p_filesz,
						  segment.p_vaddr});
	code->entry_point = gelf_getehdr(elf, &header) ? header.e_entry : 0;
	code->native = elf_file_is_native(elf);
}

static void add_embedded_symbols(struct elf_code *code, Elf *elf)
{
	auto_close int fd = debug_file_open_embedded(elf);
	auto_elf Elf *embedded = elf_file_open(fd);

	if (embedded)
		function_index_add(&code->functions, embedded);
}

struct elf_code *elf_code_read(const struct code_source *source, const char *path)
{
	const int fd = source->fd;
	const int root = source->root;
	auto_elf Elf *elf = elf_file_open(fd);

	if (!elf)
		return NULL;

	struct elf_code *code = xcalloc(1, sizeof(*code));
	auto_close int debug_fd = elf_file_has_dwarf(elf) ? -1 : debug_file_open(elf, path, root);
	auto_elf Elf *debug = elf_file_open(debug_fd);

	read_layout(code, elf);
	function_index_add(&code->functions, elf);
	if (debug)
		function_index_add(&code->functions, debug);
	else
		add_embedded_symbols(code, elf);
	function_index_sort(&code->functions);
	code->go_table = code->native ? go_table_read(elf) : NULL;
	code->eh_frame = eh_frame_read(fd);
	code->debug_info = debug_info_read(debug ? debug_fd : fd, path, root);
	return code;
}

void elf_code_free(struct elf_code *code)
{
	if (!code)
		return;
	vec_free(&code->segments);
	vec_free(&code->starts.all);
	function_index_free(&code->functions);
	go_table_free(code->go_table);
	eh_frame_free(code->eh_frame);
	debug_info_free(code->debug_info);
	free(code);
}

static const struct segment *segment_at(const struct elf_code *code, uint64_t offset)
{
	vec_for_each(segment, &code->segments)
		if (offset - segment->offset < segment->size)
			return segment;
	return NULL;
}

/* Of the function around ADDRESS, by the unwind table; or 0. */
static uint64_t function_start(const struct elf_code *code, uint64_t address)
{
	const struct eh_function *function = eh_frame_function(code->eh_frame, address);

	return function ? function->start : 0;
}

static const struct indexed_function *symbol_at(struct elf_code *code, uint64_t address)
{
	const struct indexed_function *symbol = function_index_find(&code->functions, address);

	/* A symbol without a size ends, at the latest, where another function starts. */
	if (symbol && !symbol->sized && function_start(code, address) > symbol->start)
		return NULL;
	return symbol;
}

/* Takes FRAME, which may be NULL. */
static struct unwind_rule *decode_rule(Dwarf_Frame *frame)
{
	struct unwind_rule *rule = frame ? unwind_rule_decode(frame) : NULL;

	free(frame);
	return rule;
}

static struct unwind_rule *rule_at(const struct elf_code *code, uint64_t address,
				   const struct indexed_function *symbol)
{
	struct unwind_rule *rule = decode_rule(eh_frame_rule(code->eh_frame, address));

	if (rule || !code->native)
		return rule;
	/* lld writes no rules for its PLT. */
	if (symbol && symbol->is_plt)
		return unwind_rule_new(arch_frameless_rule());
	return decode_rule(debug_info_rule(code->debug_info, address));
}

static struct inference infer(struct elf_code *code, struct text *text, uint64_t address,
			      bool is_call, const struct indexed_function *symbol)
{
	struct inference_query query = {text, address + is_call, is_call, .starts = &code->starts};

	/* The cold part of a function is entered with the function's frame. */
	if (symbol && symbol->sized && symbol->name && !strstr(symbol->name, ".cold")) {
		query.start = symbol->start;
		query.end = symbol->start + symbol->size;
	} else if (!code->has_starts) {
		code->has_starts = true;
		text_find_starts(text, &code->starts);
	}
	return infer_frame(&query);
}

static char *name_by_place(const struct module *module, uint64_t place)
{
	return xasprintf("%s+0x%" PRIx64, basename(module->path), place);
}

static bool is_near_root(const char *function)
{
	return !strcmp(function, "main") || !strcmp(function, "_start") ||
	       !strcmp(function, "start_thread") || !strcmp(function, "clone") ||
	       starts_with(function, "__libc_start_", "libc_start_main", "__clone", "clone3",
			   "_dl_start");
}

struct resolved_site *elf_code_site(struct elf_code *code, struct module *module,
				    struct code_place place, const struct code_source *source)
{
	const uint64_t offset = place.offset;
	struct frame frames[MAX_INLINED_FRAMES];
	const struct segment *segment = code ? segment_at(code, offset) : NULL;

	if (!segment) {
		struct resolved_site *unread =
			site_named(module, offset, name_by_place(module, offset));

		unread->flags = SITE_UNREAD;
		return unread;
	}

	const uint64_t address = offset - segment->offset + segment->address;
	struct resolved_site *in_go =
		go_code_site(code->go_table, module, offset, address, place.is_call);

	if (in_go)
		return in_go;

	const struct indexed_function *symbol = symbol_at(code, address);
	struct unwind_rule *rule = rule_at(code, address, symbol);
	struct text text = {.fd = source->fd, .segment = *segment};
	const bool decodable = code->native && source->fd >= 0;
	unsigned int flags = code->native ? 0 : SITE_FOREIGN;
	struct inference inferred = {0};

	if (!rule && code->entry_point && address - code->entry_point < ENTRY_POINT_BYTES) {
		flags |= SITE_ENTRY_POINT;
	} else if (!rule && decodable) {
		inferred = infer(code, &text, address, place.is_call, symbol);
		rule = inferred.rule;
		flags |= rule ? SITE_INFERRED : 0;
	}
	if (!rule && source->fd < 0)
		flags |= SITE_UNREAD;
	/* A handler returns to the first byte of the signal trampoline, which nothing called. */
	if (rule && unwind_rule_is_signal_frame(rule))
		symbol = symbol_at(code, address + 1);
	else if (place.is_call && decodable && !arch_follows_call(&text, address + 1))
		flags |= SITE_NO_CALL;

	const size_t count = debug_info_frames(code->debug_info, address, source->root, frames);
	struct frame *outer = &frames[count - 1];
	char *name = symbol ? indexed_function_name(symbol) : NULL;

	if (name) {
		free(outer->function);
		outer->function = name;
	} else if (!outer->function) {
		const uint64_t start = function_start(code, address) ?: inferred.start;

		outer->function = name_by_place(module, symbol ? symbol->start : start ?: address);
		if (starts_with(basename(module->path), "libc.so", "libc-", "libpthread",
				"ld-musl"))
			flags |= SITE_MAYBE_ROOT;
	}
	if (is_near_root(outer->function))
		flags |= SITE_NEAR_ROOT;
	/* At a function's first instruction, the frame pointer is still its caller's. */
	if (!rule && !flags && symbol && symbol->sized && symbol->start == address)
		rule = unwind_rule_new(arch_frameless_rule());

	struct resolved_site *site = site_new(module, offset, frames, count);

	site->rule = rule;
	site->flags = flags;
	return site;
}
