/*
 * Copies its code to other memory in the same place, as programs do for huge pages, and then runs
 * a window from getppid() to getsid().
 *
 *   moving_text remap|fixed|memfd [LIBRARY]   with a library, it is that one's code that moves
 */
/* Build flags: -fomit-frame-pointer */
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096UL

struct text {
	char *start;
	size_t size;
};

struct calls {
	void *(*map)(void *, size_t, int, int, int, off_t);
	void *(*copy)(void *, const void *, size_t);
	int (*protect)(void *, size_t, int);
};

PROBED static void work(long ns)
{
	spin(ns);
}

PROBED static void request(void (*callee)(long))
{
	getppid();
	callee(100 * MS);
	getsid(0);
}

/* TEXT starts as any address in it. */
static int find_text(struct dl_phdr_info *file, size_t size, void *context)
{
	struct text *text = context;

	(void)size;
	for (const Elf64_Phdr *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		const uintptr_t into = (uintptr_t)text->start - file->dlpi_addr - part->p_vaddr;

		if (part->p_type == PT_LOAD && into < part->p_memsz) {
			*text = (struct text){text->start - into,
					      (part->p_memsz + PAGE - 1) & -PAGE};
			return 1;
		}
	}
	return 0;
}

/* Runs in the copy, since the original is gone for a while. */
PROBED static void replace(const struct text *text, const char *copy, const struct calls *calls)
{
	calls->map(text->start, text->size, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	calls->copy(text->start, copy, text->size);
	calls->protect(text->start, text->size, PROT_READ | PROT_EXEC);
}

static void move(const char *how, struct text text, int is_own)
{
	const int fd = strcmp(how, "memfd") ? -1 : memfd_create("text", 0);

	require(fd < 0 || !ftruncate(fd, (off_t)text.size), "ftruncate");

	char *copy = mmap(NULL, text.size, PROT_READ | PROT_WRITE,
			  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	memcpy(copy, text.start, text.size);
	require(!mprotect(copy, text.size, PROT_READ | PROT_EXEC), "mprotect");
	if (fd >= 0) {
		require(mmap(text.start, text.size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED,
			     fd, 0) != MAP_FAILED,
			"mmap");
	} else if (!strcmp(how, "remap")) {
		require(mremap(copy, text.size, text.size, MREMAP_MAYMOVE | MREMAP_FIXED,
			       text.start) != MAP_FAILED,
			"mremap");
	} else {
		__typeof__(replace) *moved = (void *)(copy + ((char *)replace - text.start));

		(is_own ? moved : replace)(&text, copy, &(struct calls){mmap, memcpy, mprotect});
	}
}

int main(int argc, char **argv)
{
	void (*callee)(long) =
		argc > 2 ? dlsym(dlopen(argv[2], RTLD_NOW), "plugin_entry") : (void *)work;
	struct text text = {(char *)callee, 0};

	require(argc > 1 && dl_iterate_phdr(find_text, &text), "usage");
	move(argv[1], text, argc == 2);
	wait_for_go();
	request(callee);
	wait_for_go();
	return 0;
}
