#include "elf/usdt.h"

#include <string.h>

#define NT_STAPSDT 3

static bool parse_note(const char *note, size_t size, uint64_t base, struct usdt_site *site)
{
	const char *end = note + size;
	const char **strings[] = {&site->provider, &site->name, &site->operands};
	struct {
		uint64_t address, base, semaphore;
	} words;

	if (size < sizeof(words))
		return false;
	memcpy(&words, note, sizeof(words));
	note += sizeof(words);
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		*strings[i] = note;
		note = memchr(note, '\0', end - note);
		if (!note++)
			return false;
	}

	/* Tools that move sections after linking leave the notes as they were. */
	uint64_t shift = base && words.base ? base - words.base : 0;

	site->address = words.address + shift;
	site->semaphore = words.semaphore ? words.semaphore + shift : 0;
	return true;
}

void usdt_read(const struct binary *binary, struct usdt_sites *sites)
{
	Elf_Data *data = binary_data(binary, ".note.stapsdt");
	GElf_Shdr header;
	uint64_t base = data && elf_file_section(binary->elf, ".stapsdt.base", &header)
				? header.sh_addr
				: 0;
	GElf_Nhdr note;
	size_t name_at;
	size_t note_at;

	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name_at, &note_at));) {
		struct usdt_site site;

		/* The linker leaves the notes of code that it discarded, without an address. */
		if (note.n_type == NT_STAPSDT &&
		    parse_note((char *)data->d_buf + note_at, note.n_descsz, base, &site) &&
		    binary_offset(binary, site.address, PF_X))
			vec_push(&sites->all, site);
	}
}

void usdt_find(const struct binary *binary, const char *provider, const char *name,
	       struct usdt_sites *sites)
{
	auto_with(usdt_sites_free) struct usdt_sites every = {};

	usdt_read(binary, &every);
	vec_for_each(site, &every.all)
		if (!strcmp(site->provider, provider) && !strcmp(site->name, name))
			vec_push(&sites->all, *site);
}

void usdt_sites_free(struct usdt_sites *sites)
{
	vec_free(&sites->all);
}

char *usdt_next_operand(const char **at)
{
	const char *start = *at + strspn(*at, " ");
	int depth = 0;

	for (*at = start; **at && (depth > 0 || **at != ' '); (*at)++)
		depth += (**at == '(' || **at == '[') - (**at == ')' || **at == ']');
	return *at > start ? xstrndup(start, *at - start) : NULL;
}
