#include "symbol/code.h"

#include <inttypes.h>

#include "elf/debug_file.h"
#include "elf/file.h"
#include "base/vec.h"
#include "symbol/arch.h"
#include "symbol/debug_info.h"
#include "symbol/eh_frame.h"
#include "symbol/inference.h"
#include "base/text.h"
#include "symbol/symtab.h"
#include "arch/unwind.h"

/* The dynamic linker's entry has no unwind rule, and makes its calls within this distance. */
#define ENTRY_POINT_BYTES 64

struct code {
	VEC(struct segment) segments;
	uint64_t entry_point;
	bool native;
	bool is_go;
	struct symtab symtab;
	struct eh_frame *eh_frame;
	struct debug_info *debug_info;
	bool has_starts; /* they are sought on first need */
	struct function_starts starts;
};

static void read_layout(struct code *code, Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			vec_push(&code->segments,
				 (struct segment){segment.p_offset, segment.p_filesz,
						  segment.p_vaddr});
	code->entry_point = gelf_getehdr(elf, &header) ? header.e_entry : 0;
	code->native = arch_is_native(elf);
	code->is_go = elf_file_section(elf, ".note.go.buildid", NULL);
}

static void add_embedded_symbols(struct code *code, Elf *elf)
{
	auto_close int fd = debug_file_open_embedded(elf);
	auto_elf Elf *embedded = elf_file_open(fd);

	if (embedded)
		symtab_add(&code->symtab, embedded);
}

struct code *code_read(const struct code_source *source, const char *path)
{
	const int fd = source->fd;
	const int root = source->root;
	auto_elf Elf *elf = elf_file_open(fd);

	if (!elf)
		return NULL;

	struct code *code = xcalloc(1, sizeof(*code));
	const bool has_own_dwarf = elf_file_section(elf, ".debug_info", NULL) ||
				   elf_file_section(elf, ".zdebug_info", NULL);
	auto_close int debug_fd = has_own_dwarf ? -1 : debug_file_open(elf, path, root);
	auto_elf Elf *debug = elf_file_open(debug_fd);

	read_layout(code, elf);
	symtab_add(&code->symtab, elf);
	if (debug)
		symtab_add(&code->symtab, debug);
	else
		add_embedded_symbols(code, elf);
	symtab_sort(&code->symtab);
	code->eh_frame = eh_frame_read(fd);
	code->debug_info = debug_info_read(debug ? debug_fd : fd, path, root);
	return code;
}

void code_free(struct code *code)
{
	if (!code)
		return;
	vec_free(&code->segments);
	vec_free(&code->starts.all);
	symtab_free(&code->symtab);
	eh_frame_free(code->eh_frame);
	debug_info_free(code->debug_info);
	free(code);
}

static const struct segment *segment_at(const struct code *code, uint64_t offset)
{
	vec_for_each(segment, &code->segments)
		if (offset - segment->offset < segment->size)
			return segment;
	return NULL;
}

static const struct elf_symbol *symbol_at(struct code *code, uint64_t address)
{
	const struct elf_symbol *symbol = symtab_find(&code->symtab, address);

	/* A symbol without a size ends, at the latest, where another function starts. */
	if (symbol && !symbol->sized && eh_frame_function(code->eh_frame, address) > symbol->start)
		return NULL;
	return symbol;
}

static struct unwind_rule *rule_at(const struct code *code, uint64_t address,
				   const struct elf_symbol *symbol)
{
	struct unwind_rule *rule = eh_frame_rule(code->eh_frame, address);

	if (rule || !code->native)
		return rule;
	/* lld writes no rules for its PLT. */
	if (symbol && symbol->is_plt)
		return unwind_rule_new(arch_frameless_rule());
	/* Go keeps frame pointers, which unlike its table lead across its changes of stack. */
	return code->is_go ? NULL : debug_info_rule(code->debug_info, address);
}

static struct inference infer(struct code *code, struct text *text, uint64_t address, bool is_call,
			      const struct elf_symbol *symbol)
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
			   "_dl_start", "runtime.goexit", "runtime.mstart", "runtime.mcall",
			   "runtime.rt0_go");
}

struct site *code_site(struct code *code, struct module *module, struct code_place place,
		       const struct code_source *source)
{
	const uint64_t offset = place.offset;
	struct frame frames[MAX_INLINED_FRAMES];
	const struct segment *segment = code ? segment_at(code, offset) : NULL;

	if (!segment) {
		struct site *unread = site_named(module, offset, name_by_place(module, offset));

		unread->flags = SITE_UNREAD;
		return unread;
	}

	const uint64_t address = offset - segment->offset + segment->address;
	const struct elf_symbol *symbol = symbol_at(code, address);
	struct unwind_rule *rule = rule_at(code, address, symbol);
	struct text text = {.fd = source->fd, .segment = *segment};
	const bool decodable = code->native && !code->is_go && source->fd >= 0;
	unsigned int flags = (code->native ? 0 : SITE_FOREIGN) | (code->is_go ? SITE_GO : 0);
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
	char *name = symbol ? elf_symbol_name(symbol) : NULL;

	if (name) {
		free(outer->function);
		outer->function = name;
	} else if (!outer->function) {
		const uint64_t start = eh_frame_function(code->eh_frame, address) ?: inferred.start;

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

	struct site *site = site_new(module, offset, frames, count);

	site->rule = rule;
	site->flags = flags;
	return site;
}
