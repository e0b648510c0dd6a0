#include "elf/usdt.h"

#include <errno.h>
#include <string.h>

#include "probe/arch.h"
#include "probe/planner.h"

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

static int add_site(struct planner *planner, struct binary *binary, const struct usdt_site *site)
{
	auto_with(values_free) struct values values = {};
	unsigned int used = trigger_arguments(planner->rule, planner->trigger);
	const char *at = site->operands;
	const uint64_t address = arch_skip_padding(binary, site->address) ?: site->address;
	struct place place = {
		.semaphore_offset =
			site->semaphore ? binary_offset(binary, site->semaphore, PF_W) : 0,
	};

	if (site->semaphore && !place.semaphore_offset)
		return error_set(planner->error, -EINVAL,
				 "its semaphore is not in the writable data of %s, "
				 "so the kernel cannot raise it",
				 binary->path);
	for (int i = 0; i < MAX_ARGUMENTS; i++) {
		auto_free char *operand = usdt_next_operand(&at);
		struct value value = {.pointer = PG_POINTER_USER_TEXT};

		if (!operand)
			break;
		if (used & 1U << i)
			value.problem =
				arch_parse_operand(binary, address, operand, &value.operand);
		values_add_argument(&values, i, value);
	}
	return planner_add_at(planner, binary, address, place, &values);
}

int plan_usdt(struct planner *planner, struct binary *binary)
{
	const struct probe_spec *probe = planner->trigger->probe;
	auto_with(usdt_sites_free) struct usdt_sites sites = {};
	int err = 0;

	usdt_read(binary, &sites);
	vec_for_each(site, &sites.all)
		if (!err && !strcmp(site->provider, probe->group) &&
		    !strcmp(site->name, probe->name))
			err = add_site(planner, binary, site);
	return err;
}
