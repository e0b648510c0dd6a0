#include "attach/probe_set.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "os/limits.h"
#include "arch/registers.h"
#include "elf/identity.h"

static bool is_same_place(const struct place *a, const struct place *b)
{
	if (a->kind != b->kind)
		return false;
	if (a->kind == PLACE_TRACEPOINT)
		return a->tracepoint_id == b->tracepoint_id;
	return place_is_in_user_code(a) ? a->offset == b->offset : !strcmp(a->name, b->name);
}

/* The context of fentry is an array of the arguments. */
static void adapt_to_trampoline(struct pg_operand *operand)
{
	if (operand->source == PG_SOURCE_CONTEXT)
		operand->base = argument_in_register(operand->base) * sizeof(uint64_t);
}

static void compile(const struct set_builder *builder, const struct place *place,
		    struct pg_clause *clause)
{
	const struct rule *rule = builder->context->rule;
	const bool trampoline = builder->context->uses_trampolines;

	clause->action = place->action;
	clause->action.trigger = place->trigger;
	clause->action.opens = rule->triggers.items[place->trigger].role == TRIGGER_OPEN;
	if (place->kind == PLACE_KRETPROBE)
		clause->action.frame_offset = trampoline ? 0 : -(int)sizeof(uint64_t);
	clause->label = place->label;
	clause->key = place->key;
	clause->term_count = place->terms.count;
	for (size_t i = 0; i < place->terms.count; i++) {
		clause->terms[i] = place->terms.items[i];
		if (trampoline)
			adapt_to_trampoline(&clause->terms[i].operand);
	}
	if (trampoline)
		adapt_to_trampoline(&clause->label);
}

static struct attachment *attachment_at(struct probe_set *set, const struct place *place)
{
	struct attachment attachment = {.place = *place};

	vec_for_each(known, &set->attachments)
		if (is_same_place(&known->place, place))
			return known;
	attachment.place.name = place->name ? xstrdup(place->name) : NULL;
	memset(&attachment.place.terms, 0, sizeof(attachment.place.terms));
	vec_push(&set->attachments, attachment);
	return &set->attachments.items[set->attachments.count - 1];
}

static union pg_action cookie_of(uint32_t key, const struct pg_clause *clause)
{
	if (!clause->next && !clause->term_count && clause->label.source == PG_SOURCE_NONE &&
	    clause->key.source == PG_SOURCE_NONE)
		return clause->action;
	return (union pg_action){
		.in_clauses = 1, .frame_offset = key, .stepped = clause->action.stepped};
}

static uint32_t tag_entry(struct set_builder *builder, const struct place *place)
{
	struct place entry = *place;

	memset(&entry.terms, 0, sizeof(entry.terms));
	vec_for_each(known, &builder->entries) {
		if (known->file_fd >= 0)
			continue;
		*known = entry;
		return known - builder->entries.items + 1;
	}
	vec_push(&builder->entries, entry);
	return builder->entries.count;
}

static int add_place(struct set_builder *builder, struct probe_set *set, const struct place *place,
		     struct error *error)
{
	struct attachment *attachment = attachment_at(set, place);
	struct pg_clause clause = {.next = attachment->clause};
	uint32_t key = PG_EXIT_CLAUSE + 1 + builder->last_clause++ % PG_MAX_FRAME_OFFSET;

	compile(builder, place, &clause);
	clause.action.tag = place->learns_callers ? tag_entry(builder, place) : set->epoch;
	if (builder->context->uses_trampolines)
		key = clause.action.opens ? PG_ENTRY_CLAUSE : PG_EXIT_CLAUSE;

	const int status =
		bpf_map_update_elem(builder->context->clauses_fd, &key, &clause, BPF_ANY);

	if (status == -E2BIG)
		return error_set(error, status, "the probes have more than %d places; name fewer",
				 PG_MAX_CLAUSES);
	if (status)
		return error_with_remedy(error, status, "cannot give a probe's condition to BPF");
	vec_push(&set->clauses, key);
	attachment->clause = key;
	attachment->cookie = cookie_of(key, &clause);
	attachment->opens |= clause.action.opens;
	if (place->action.point == PG_AT_RETURN_SITE) {
		attachment->is_return_site = true;
		attachment->return_trigger = place->trigger;
	}
	return 0;
}

/* Places on one instruction share an attachment, which runs them in the right order. */
static enum place_use shared_use(const struct plan *plan, const struct place *place, size_t *count)
{
	enum place_use use = place->use;

	*count = 0;
	vec_for_each(other, &plan->places) {
		if (!file_is_same_inode(&other->file, &place->file) || !is_same_place(other, place))
			continue;
		use = other->use == place->use ? use : USE_ALWAYS;
		++*count;
	}
	return use;
}

int probe_set_build(struct set_builder *builder, const struct plan *plan, const struct place *file,
		    struct probe_set *set, struct error *error)
{
	int status = 0;

	vec_for_each(planned, &plan->places) {
		struct place place = *planned;
		size_t count;

		if (status || !file_is_same_inode(&file->file, &place.file) ||
		    shared_use(plan, &place, &count) != set->use)
			continue;
		if (count > PG_MAX_CHAIN)
			return error_set(
				error, -E2BIG,
				"%s is one of more than %d triggers on the same place; join "
				"their conditions with ||",
				builder->context->rule->triggers.items[place.trigger].text,
				PG_MAX_CHAIN);
		place.file_fd = file->file_fd;
		status = add_place(builder, set, &place, error);
	}
	return status;
}

void probe_set_free(struct set_builder *builder, struct probe_set *set)
{
	links_discard(&set->links);
	vec_for_each(key, &set->clauses)
		bpf_map_delete_elem(builder->context->clauses_fd, key);
	vec_free(&set->clauses);
	vec_for_each(attachment, &set->attachments) {
		vec_for_each(entry, &builder->entries)
			if (entry->file_fd == attachment->place.file_fd &&
			    entry->offset == attachment->place.offset)
				entry->file_fd = -1;
		free(attachment->place.name);
	}
	vec_free(&set->attachments);
}

static int attach_in_kernel(const struct attach_context *context,
			    const struct attachment *attachment, struct links *links,
			    struct error *error)
{
	const struct place *place = &attachment->place;
	const int program = context->programs[place->kind];
	const uint64_t cookie = attachment->cookie.cookie;

	if (context->uses_trampolines)
		return link_raw(links, program, NULL, error);
	if (place->kind != PLACE_TRACEPOINT)
		return link_kprobe(links, program, place->name, place->kind == PLACE_KRETPROBE,
				   cookie, error);
	for (size_t i = 0; i < PG_RAW_PROGRAMS; i++)
		if (context->raw_programs[i].tracepoint_id == place->tracepoint_id)
			return link_raw(links, context->raw_programs[i].fd, place->name, error);
	return link_tracepoint(links, program, place->tracepoint_id, cookie, error);
}

static struct uprobe uprobe_of(const struct attachment *attachment, enum pg_reach reach)
{
	union pg_action action = attachment->cookie;

	action.reach = reach;
	return (struct uprobe){attachment->place.offset, attachment->place.semaphore_offset,
			       action.cookie};
}

int probe_set_attach(const struct set_builder *builder, struct probe_set *set,
		     struct set_reach reach, struct error *error)
{
	struct uprobe_batch batch = {.file_fd = reach.file_fd, .pid = reach.pid};
	const struct attachment *last = NULL;
	int status = 0;

	for (int opens = 0; opens <= 1; opens++) {
		vec_for_each(attachment, &set->attachments) {
			if (attachment->opens != opens || status)
				continue;
			last = attachment;
			if (reach.file_fd >= 0)
				vec_push(&batch.uprobes, uprobe_of(attachment, reach.reach));
			else
				status = attach_in_kernel(builder->context, attachment, &set->links,
							  error);
		}
	}
	if (last && reach.file_fd >= 0)
		status = link_uprobes(&set->links, builder->context->programs[PLACE_UPROBE], &batch,
				      error);
	vec_free(&batch.uprobes);
	if (!status)
		return 0;
	/* -ENOENT would tell the daemon to wait. */
	return error_prefix(error, status == -ENOENT ? -EINVAL : status, "cannot attach %s",
			    builder->context->rule->triggers.items[last->place.trigger].text);
}
