#include "elf/debug_info.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "elf/demangle.h"
#include "elf/dwarf_file.h"
#include "base/map.h"
#include "base/text.h"
#include "elf/split_dwarf.h"

#define MAX_NESTING 128
#define MAX_RANGES (4U << 20) /* in one file */

/* Code that belongs to a compilation unit or a function. */
struct die_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Off die;
};

struct die_ranges {
	VEC(struct die_range) list;
};

/* What is read of a compilation unit on its first use. */
struct used_unit {
	struct die_ranges functions;
	struct split_unit split; /* empty unless its entries are in another file */
};

struct debug_info {
	char *path;
	struct dwarf_file own;
	struct die_ranges units;
	struct map used_units; /* by offset */
	struct split_package package;
	size_t range_count;
};

/* DIE's addresses count from ORIGIN. */
static void add_ranges(struct debug_info *info, struct die_ranges *ranges, Dwarf_Die *die,
		       uint64_t origin)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	for (ptrdiff_t at = 0; info->range_count < MAX_RANGES &&
			       (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		start += origin;
		end += origin;
		/* Linkers leave the code that they dropped at address 0 or 1. */
		if (start > 1 && start < end)
			vec_push(&ranges->list,
				 (struct die_range){start, end, dwarf_dieoffset(die)});
		info->range_count++;
	}
}

/* Asks each unit, because clang writes no .debug_aranges. */
static void list_units(struct debug_info *info)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	uint8_t type;

	while (!dwarf_get_units(info->own.dwarf, unit, &unit, NULL, &type, &die, NULL))
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			add_ranges(info, &info->units, &die, 0);
	sort_by_start(&info->units.list);
}

struct debug_info *debug_info_read(int fd, const char *path, int root)
{
	struct debug_info *info = xcalloc(1, sizeof(*info));

	if (!dwarf_file_read(&info->own, fd, path, root)) {
		free(info);
		return NULL;
	}
	info->path = xstrdup(path);
	list_units(info);
	return info;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	map_for_each(entry, &info->used_units) {
		struct used_unit *unit = entry->value;

		vec_free(&unit->functions.list);
		split_unit_free(&unit->split);
		free(unit);
	}
	map_free(&info->used_units);
	dwarf_file_free(&info->package.file);
	free(info->path);
	vec_free(&info->units.list);
	dwarf_file_free(&info->own);
	free(info);
}

static bool find_die(Dwarf *dwarf, const struct die_ranges *ranges, uint64_t address,
		     Dwarf_Die *die)
{
	const size_t after = count_starting_by(&ranges->list, address);

	return after && address < ranges->list.items[after - 1].end &&
	       dwarf_offdie(dwarf, ranges->list.items[after - 1].die, die);
}

/* Functions lie at any depth: in namespaces, in classes, and as lambdas in other functions. */
static void list_functions(struct debug_info *info, Dwarf_Die *top, struct used_unit *unit)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(top, &path[0]) ? -1 : 0;
	Dwarf_Off reached = 0;

	/* Sibling links could lead back over the same entries. */
	while (depth >= 0 && dwarf_dieoffset(&path[depth]) > reached) {
		const int tag = dwarf_tag(&path[depth]);

		reached = dwarf_dieoffset(&path[depth]);
		if (tag == DW_TAG_subprogram)
			add_ranges(info, &unit->functions, &path[depth], unit->split.origin);
		if (tag != DW_TAG_inlined_subroutine && depth + 1 < MAX_NESTING &&
		    !dwarf_child(&path[depth], &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	sort_by_start(&unit->functions.list);
}

static const struct used_unit *use_unit(struct debug_info *info, Dwarf_Die *die, int root)
{
	struct used_unit *unit = map_get(&info->used_units, dwarf_dieoffset(die));

	if (unit)
		return unit;
	unit = xcalloc(1, sizeof(*unit));
	if (split_unit_read(&unit->split, die, &info->package, info->path, root))
		list_functions(info, &unit->split.die, unit);
	else
		list_functions(info, die, unit);
	map_put(&info->used_units, dwarf_dieoffset(die), unit);
	return unit;
}

/* Extends CHAIN, which holds a function, by the calls inlined at ADDRESS, outermost first. */
static size_t follow_inlined_calls(Dwarf_Die chain[MAX_INLINED_FRAMES], uint64_t address)
{
	size_t count = 1;
	Dwarf_Die die;

	for (int end = dwarf_child(&chain[0], &die); !end && count < MAX_INLINED_FRAMES;) {
		const int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram || dwarf_haspc(&die, address) != 1) {
			end = dwarf_siblingof(&die, &die);
			continue;
		}
		if (tag == DW_TAG_inlined_subroutine)
			chain[count++] = die;
		end = dwarf_child(&die, &die);
	}
	return count;
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned int name, Dwarf_Word *number)
{
	Dwarf_Attribute attribute;

	return !dwarf_formudata(dwarf_attr(die, name, &attribute), number);
}

static char *function_name(Dwarf_Die *die)
{
	const char *linked =
		text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
	const char *plain = text_of(die, DW_AT_name);

	/* In C, a linkage name is an alias such as __GI_memcpy. */
	if (linked && (!plain || starts_with(linked, "_Z", "_R")))
		return demangle(linked);
	return plain ? xstrndup(plain, MAX_NAME_BYTES) : NULL;
}

static char *source_path(Dwarf_Die *unit, const char *file)
{
	const char *directory = text_of(unit, DW_AT_comp_dir);

	if (!file)
		return NULL;
	if (file[0] == '/' || !directory || directory[0] != '/')
		return xstrndup(file, PATH_MAX);
	return xasprintf("%.*s/%.*s", PATH_MAX, directory, PATH_MAX, file);
}

static struct frame position_of_code(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (!row || dwarf_lineno(row, &line))
		return (struct frame){0};
	return (struct frame){.file = source_path(unit, dwarf_linesrc(row, NULL, NULL)),
			      .line = line};
}

static struct frame position_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Files *files;
	Dwarf_Word file;
	Dwarf_Word line;

	if (!number_of(call, DW_AT_call_file, &file) || !number_of(call, DW_AT_call_line, &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return (struct frame){0};
	return (struct frame){
		.file = source_path(unit, dwarf_filesrc(files, file, NULL, NULL)),
		.line = line,
	};
}

size_t debug_info_frames(struct debug_info *info, uint64_t address, int root,
			 struct frame frames[MAX_INLINED_FRAMES])
{
	Dwarf_Die chain[MAX_INLINED_FRAMES];
	Dwarf_Die unit;

	frames[0] = (struct frame){0};
	if (!info || !find_die(info->own.dwarf, &info->units, address, &unit))
		return 1;
	frames[0] = position_of_code(&unit, address);

	const struct used_unit *used = use_unit(info, &unit, root);

	if (!find_die(used->split.dwarf ?: info->own.dwarf, &used->functions, address, &chain[0]))
		return 1;

	const size_t count = follow_inlined_calls(chain, address - used->split.origin);

	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *die = &chain[count - 1 - i];

		frames[i].function = function_name(die);
		if (i + 1 == count)
			break;
		if (!frames[i].function)
			frames[i].function = xstrdup("[inlined]");
		frames[i + 1] = position_of_call(&unit, die);
	}
	return count;
}

Dwarf_Frame *debug_info_rule(const struct debug_info *info, uint64_t address)
{
	Dwarf_CFI *cfi = info ? dwarf_getcfi(info->own.dwarf) : NULL;
	Dwarf_Frame *rule;

	return dwarf_cfi_addrframe(cfi, address, &rule) ? NULL : rule;
}
