#include "elf/loaded_code.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "elf/file.h"
#include "os/files.h"
#include "arch/machine.h"
#include "os/proc_maps.h"

#define PIECES_COMPARED 8
/* Tracers patch a few bytes. */
#define BYTES_PER_PATCHED_BYTE 128

/* Compares pieces that are spread over SIZE bytes at ADDRESS in MEMORY and at OFFSET in FD. */
static enum likeness compare_bytes(int memory, uint64_t address, int fd, uint64_t offset,
				   uint64_t size)
{
	const uint64_t step = MAX(size / PIECES_COMPARED, PAGE_BYTES);
	uint8_t loaded[PAGE_BYTES];
	uint8_t stored[PAGE_BYTES];
	uint64_t compared = 0;
	uint64_t differing = 0;

	for (uint64_t at = 0; at < size; at += step) {
		const ssize_t length =
			pread(fd, stored, MIN(size - at, PAGE_BYTES), (off_t)(offset + at));

		if (length <= 0)
			break;
		if (pread(memory, loaded, length, (off_t)(address + at)) != length)
			return LIKENESS_UNKNOWN;
		for (ssize_t i = 0; i < length; i++)
			differing += loaded[i] != stored[i];
		compared += length;
	}
	return differing * BYTES_PER_PATCHED_BYTE < compared ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

/* What SEGMENT's addresses are moved by, if the mapping of OFFSET at START is of it. */
static bool find_bias(const GElf_Phdr *segment, uint64_t start, uint64_t offset, uint64_t *bias)
{
	*bias = start - offset + segment->p_offset - segment->p_vaddr;
	return segment->p_type == PT_LOAD && offset >= (segment->p_offset & -PAGE_BYTES) &&
	       offset < segment->p_offset + segment->p_filesz;
}

static enum likeness compare_build_ids(int memory, Elf *elf, const struct tracking *mapping)
{
	const struct build_id stored = elf_file_build_id(elf);
	bool placed = false;
	uint8_t note[256];
	GElf_Phdr segment;
	GElf_Shdr header;
	uint64_t bias;

	if (!stored.size || !elf_file_section(elf, ".note.gnu.build-id", &header))
		return LIKENESS_UNKNOWN;
	for (int i = 0; !placed && gelf_getphdr(elf, i, &segment); i++)
		placed = segment.p_flags & PF_X &&
			 find_bias(&segment, mapping->start, mapping->file_offset, &bias);

	const ssize_t size = placed ? pread(memory, note, MIN(header.sh_size, sizeof(note)),
					    (off_t)(bias + header.sh_addr))
				    : 0;

	if (size <= 0)
		return LIKENESS_UNKNOWN;

	const struct build_id loaded = build_id_in_notes(note, size);

	if (!loaded.size)
		return LIKENESS_UNKNOWN;
	return build_id_equal(&loaded, &stored) ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

enum likeness loaded_code_compare(const struct tracking *mapping, int fd)
{
	auto_close int memory = proc_entry_open(proc_live_thread(mapping->pid), "mem");
	auto_elf Elf *elf = elf_file_open(fd);

	if (memory < 0 || !elf)
		return LIKENESS_UNKNOWN;
	return compare_build_ids(memory, elf, mapping)
		       ?: compare_bytes(memory, mapping->start, fd, mapping->file_offset,
					mapping->length);
}

struct process_memory {
	uint32_t tid;
	int memory;
	VEC(struct proc_mapping) mappings; /* which own their names */
};

/* Memory that code can be copied to: no file, or one that never had a name or has lost it. */
static bool is_scratch(const struct proc_mapping *mapping)
{
	const char *name = mapping->name;

	return !*name || starts_with(name, "[anon") || name[mapped_path_length(name)];
}

/* Adds what COPY holds of the code of the file at FD, if that was loaded with BIAS. */
static bool add_if_copied(struct moved_texts *texts, const struct process_memory *space,
			  const struct proc_mapping *copy, int fd, const char *path, uint64_t bias)
{
	auto_elf Elf *elf = elf_file_open(fd);
	const size_t before = texts->all.count;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		const uint64_t base = bias + segment.p_vaddr;
		const uint64_t start = MAX(base, copy->start);
		const uint64_t end = MIN(base + segment.p_filesz, copy->start + copy->length);
		const uint64_t offset = segment.p_offset + start - base;

		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && start < end &&
		    compare_bytes(space->memory, start, fd, offset, end - start) == LIKENESS_SAME)
			vec_push(&texts->all,
				 (struct moved_text){start, end, offset,
						     xstrndup(path, mapped_path_length(path)),
						     fcntl(fd, F_DUPFD_CLOEXEC, 0)});
	}
	return texts->all.count > before;
}

/* The rest of a file, such as its data, stays mapped beside the copy. */
static bool try_neighbour(struct moved_texts *texts, const struct process_memory *space,
			  const struct proc_mapping *copy, const struct proc_mapping *neighbour)
{
	auto_close int fd = mapped_file_open(space->tid, neighbour->start,
					     neighbour->start + neighbour->length);
	auto_elf Elf *elf = elf_file_open(fd);
	GElf_Phdr segment;
	uint64_t bias;

	/* Several segments may share the page of the file where the neighbour starts. */
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (find_bias(&segment, neighbour->start, neighbour->file_offset, &bias) &&
		    add_if_copied(texts, space, copy, fd, neighbour->name, bias))
			return true;
	return false;
}

/* A program may have moved all its segments. The kernel still knows its file and its entry. */
struct main_program {
	int fd;
	char path[PATH_MAX];
	uint64_t entry_point;
	uint64_t bias;
};

static void find_program(struct main_program *program, uint32_t tid)
{
	auto_free char *link = xasprintf("/proc/%u/exe", tid);
	auto_close int vector = proc_entry_open(tid, "auxv");
	Elf64_auxv_t entry;
	GElf_Ehdr header;

	*program = (struct main_program){.fd = untrusted_open(link)};

	auto_elf Elf *elf = elf_file_open(program->fd);

	if (!gelf_getehdr(elf, &header) || readlink(link, program->path, PATH_MAX - 1) < 0)
		return;
	while (read(vector, &entry, sizeof(entry)) == sizeof(entry))
		if (entry.a_type == AT_ENTRY)
			program->entry_point = entry.a_un.a_val;
	program->bias = program->entry_point - header.e_entry;
}

static void search_mappings(struct moved_texts *texts, const struct process_memory *space)
{
	const struct proc_mapping *last = space->mappings.items + space->mappings.count - 1;
	struct main_program program;

	find_program(&program, space->tid);
	vec_for_each(copy, &space->mappings) {
		if (!copy->executable || !is_scratch(copy))
			continue;

		/* A deleted file's own code has more of the same file after it. */
		const struct proc_mapping *next = copy < last ? copy + 1 : NULL;

		if (next && copy->inode && next->inode == copy->inode &&
		    next->device == copy->device)
			continue;
		if (next && next->file_offset && try_neighbour(texts, space, copy, next))
			continue;
		if (program.entry_point)
			add_if_copied(texts, space, copy, program.fd, program.path, program.bias);
	}
	cleanup_fd(&program.fd);
}

void moved_texts_find(struct moved_texts *texts, uint32_t pid)
{
	struct process_memory space = {0};
	struct proc_maps maps;
	bool any = false;

	if (proc_maps_open(&maps, pid))
		return;
	for (struct proc_mapping entry; proc_maps_next(&maps, &entry);) {
		if (!entry.executable && !entry.inode)
			continue;
		any |= entry.executable && is_scratch(&entry);
		entry.name = xstrdup(entry.name);
		vec_push(&space.mappings, entry);
	}
	space.tid = maps.tid;
	proc_maps_close(&maps);
	space.memory = any ? proc_entry_open(space.tid, "mem") : -1;
	if (space.memory >= 0)
		search_mappings(texts, &space);
	cleanup_fd(&space.memory);
	vec_for_each(mapping, &space.mappings)
		free((char *)mapping->name);
	vec_free(&space.mappings);
}

void moved_texts_free(struct moved_texts *texts)
{
	vec_for_each(text, &texts->all) {
		free(text->path);
		cleanup_fd(&text->fd);
	}
	vec_free(&texts->all);
}
