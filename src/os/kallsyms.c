#include "os/kallsyms.h"

#include "base/map.h"

bool kallsyms_open(struct kallsyms *list)
{
	list->file = fopen("/proc/kallsyms", "re");
	if (list->file)
		setvbuf(list->file, list->buffer, _IOFBF, sizeof(list->buffer));
	return list->file;
}

static bool next_symbol(struct kallsyms *list, bool with_data)
{
	while (list->file && fgets(list->line, sizeof(list->line), list->file)) {
		char *rest = strchrnul(list->line, ' ');

		if (strlen(rest) <= strlen(" T "))
			continue;
		list->is_code = strchr("tTwW", rest[1]);
		rest += strlen(" T ");
		list->name = strsep(&rest, "\t\n");
		list->module = strsep(&rest, "\n") ?: "";
		if (starts_with(list->name, "__pfx_", "__cfi_") ||
		    (!with_data && !list->is_code && !*list->module))
			continue;
		list->address = strtoull(list->line, NULL, 16);
		return true;
	}
	return false;
}

bool kallsyms_is_at_program(const struct kallsyms *list)
{
	return !strcmp(list->module, "[bpf]");
}

bool kallsyms_next(struct kallsyms *list)
{
	return next_symbol(list, false);
}

bool kallsyms_next_of_any_kind(struct kallsyms *list)
{
	return next_symbol(list, true);
}

void kallsyms_close(struct kallsyms *list)
{
	cleanup_file(&list->file);
}

bool kallsyms_list_functions(struct string_list *names)
{
	auto_with(kallsyms_close) struct kallsyms list;

	if (!kallsyms_open(&list))
		return false;
	while (kallsyms_next(&list) && !kallsyms_is_at_program(&list))
		if (list.is_code)
			vec_push(&names->all, xstrdup(list.name));
	return !ferror(list.file);
}

bool kallsyms_shows_addresses(void)
{
	auto_with(kallsyms_close) struct kallsyms list;

	return kallsyms_open(&list) && kallsyms_next(&list) && list.address;
}

uint64_t kernel_modules_hash(void)
{
	auto_fclose FILE *file = fopen("/proc/modules", "re");
	auto_free char *line = NULL;
	uint64_t hash = 0;
	size_t size = 0;

	/* The name and the address count. The use counts between them change all the time. */
	while (file && getline(&line, &size, file) > 0) {
		const char *address = strstr(line, " 0x") ?: "";

		hash = hash_bytes(hash, line, strcspn(line, " "));
		hash = hash_text(hash, address);
	}
	return hash;
}

bool kernel_has_kprobes(void)
{
	return !access("/sys/bus/event_source/devices/kprobe", F_OK);
}
