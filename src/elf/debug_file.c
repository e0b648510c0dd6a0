#include "elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <lzma.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "elf/file.h"
#include "os/files.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (1LL << 30)
/* Enough for the largest dictionary of xz's presets. */
#define MAX_XZ_MEMORY (128U << 20)

struct debug_search {
	int root;
	struct build_id build_id;
	GElf_Word checksum; /* stands in where there is no build id */
	/* Or, for split DWARF, the caller decides. */
	const struct debug_file_filter *filter;
	int found;
};

static bool has_checksum(int fd, GElf_Word wanted)
{
	unsigned char block[16384];
	uLong checksum = 0;
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) > 0; at += size) {
		if (at > MAX_CHECKSUMMED_BYTES)
			return false;
		checksum = crc32(checksum, block, size);
	}
	return checksum == wanted;
}

static bool matches(const struct debug_search *search, int fd)
{
	if (search->filter)
		return fd >= 0 && search->filter->accepts(search->filter, fd);

	auto_elf Elf *elf = elf_file_open(fd);

	/* A debug link may bear the name of the stripped file itself. */
	if (!elf || (!elf_file_section_of_type(elf, SHT_SYMTAB, NULL) &&
		     !elf_file_section(elf, ".debug_info", NULL) &&
		     !elf_file_section(elf, ".debug_str", NULL)))
		return false;
	if (!search->build_id.size)
		return has_checksum(fd, search->checksum);

	const struct build_id id = elf_file_build_id(elf);

	return build_id_equal(&id, &search->build_id);
}

/* Takes PATH. Does nothing once a file has been found. */
static void try_path(struct debug_search *search, char *path)
{
	auto_close int own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	const int roots[] = {search->root, own_root};

	for (size_t i = 0; i < ARRAY_SIZE(roots) && search->found < 0; i++) {
		auto_close int fd = roots[i] < 0 ? -1 : untrusted_open_in(roots[i], path, true);

		if (matches(search, fd))
			search->found = take_fd(&fd);
	}
	free(path);
}

static void try_build_id(struct debug_search *search)
{
	auto_free char *id = build_id_text(&search->build_id);

	if (id)
		try_path(search, xasprintf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2));
}

static char *directory_of(const char *path)
{
	return xstrndup(path, (strrchr(path, '/') ?: path) - path);
}

int debug_file_open(Elf *binary, const char *path, int root)
{
	struct debug_search search = {
		.root = root, .build_id = elf_file_build_id(binary), .found = -1};

	try_build_id(&search);
	if (!elf_file_data(elf_file_section(binary, ".gnu_debuglink", NULL)))
		return search.found;

	const char *link = dwelf_elf_gnu_debuglink(binary, &search.checksum);
	auto_free char *directory = directory_of(path);

	if (link && !strchr(link, '/')) {
		try_path(&search, xasprintf("%s/%s", directory, link));
		try_path(&search, xasprintf("%s/.debug/%s", directory, link));
		try_path(&search, xasprintf(DEBUG_DIRECTORY "%s/%s", directory, link));
	}
	return search.found;
}

int debug_file_open_shared(Dwarf *dwarf, const char *path, int root)
{
	struct debug_search search = {.root = root, .found = -1};
	const char *link;
	const void *id;
	const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &id);

	if (size <= 0 || size > (ssize_t)sizeof(search.build_id.bytes))
		return -1;
	search.build_id.size = size;
	memcpy(search.build_id.bytes, id, size);

	auto_free char *directory = directory_of(path);
	const char *packaged = strstr(link, "/.dwz/");

	try_build_id(&search);
	try_path(&search, xasprintf("%s/%s", link[0] == '/' ? "" : directory, link));
	/* Some distributions link relative to the debug file's place in their tree. */
	if (packaged)
		try_path(&search, xasprintf(DEBUG_DIRECTORY "%s", packaged));
	return search.found;
}

bool debug_file_find_package(const char *path, int root, const struct debug_file_filter *filter)
{
	struct debug_search search = {.root = root, .filter = filter, .found = -1};

	try_path(&search, xasprintf("%s.dwp", path));
	try_path(&search, xasprintf(DEBUG_DIRECTORY "%s.dwp", path));
	cleanup_fd(&search.found);
	return search.found >= 0;
}

bool debug_file_find_split(const char *name, const char *built_in, const char *path, int root,
			   const struct debug_file_filter *filter)
{
	struct debug_search search = {.root = root, .filter = filter, .found = -1};
	auto_free char *directory = directory_of(path);

	if (name[0] == '/')
		try_path(&search, xstrdup(name));
	else if (built_in && built_in[0] == '/')
		try_path(&search, xasprintf("%s/%s", built_in, name));
	if (name[0] != '/')
		try_path(&search, xasprintf("%s/%s", directory, name));
	if (strchr(name, '/'))
		try_path(&search, xasprintf("%s/%s", directory, basename(name)));
	cleanup_fd(&search.found);
	return search.found >= 0;
}

static bool unpack_xz(const Elf_Data *packed, int fd)
{
	auto_with(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
	uint8_t block[16384];

	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	while (status == LZMA_OK && stream.total_out <= ELF_MAX_TABLE_BYTES) {
		stream.next_out = block;
		stream.avail_out = sizeof(block);
		status = lzma_code(&stream, LZMA_FINISH);
		if (write(fd, block, stream.next_out - block) != stream.next_out - block)
			return false;
	}
	return status == LZMA_STREAM_END;
}

int debug_file_open_embedded(Elf *binary)
{
	const Elf_Data *packed = elf_file_data(elf_file_section(binary, ".gnu_debugdata", NULL));
	auto_close int fd = packed ? memfd_create("debugdata", MFD_CLOEXEC) : -1;

	return fd >= 0 && unpack_xz(packed, fd) ? take_fd(&fd) : -1;
}
