/* The record of a --key window, which also tells who opened it, and how its closer came to run. */
#pragma once

#include "followed.bpf.h"
#include "labels.bpf.h"

/* Each lasts for the moment that its window ends, under that window's key. */
DEFINE_MAP(pg_keyed_records, HASH, __u32, struct pg_keyed_record, 1, 0);

static const struct pg_keyed_record blank_keyed_record = {.kind = PG_RECORD_KEYED};

static __always_inline bool has_keyed_record(const struct pg_window *window)
{
	return config.has_key && config.threadless && kind_of(window->key) == KEY_VALUE;
}

__noinline int pg_prepare_keyed_record(__u32 key)
{
	if (!config.has_key)
		return 0;

	const struct pg_entry *entry = entry_find(key);
	struct pg_cpu *cpu = this_cpu();

	if (!entry || !cpu || !begin_map_change(cpu))
		return 0;
	bpf_map_update_elem(&pg_keyed_records, &key, &blank_keyed_record, BPF_NOEXIST);
	end_map_change(cpu);

	struct pg_keyed_record *record = bpf_map_lookup_elem(&pg_keyed_records, &key);
	const struct pg_labelled_window *label =
		config.has_label && entry->window.holds_label ? LOOKUP(pg_labels, key) : NULL;
	const struct pg_followed *closer =
		entry->keyed.is_closed_in_target ? followed_find(bpf_get_current_pid_tgid()) : NULL;

	if (!record)
		return 0;
	record->opener = entry->keyed.opener;
	record->is_closed_in_target = entry->keyed.is_closed_in_target;
	if (label)
		bpf_probe_read_kernel(&record->window, sizeof(record->window), label);
	if (closer)
		record->ran_from = closer->ran_from;
	return 0;
}

static __always_inline long send_keyed_record(void *ctx, const struct pg_window *window,
					      const struct pg_window_record *record)
{
	struct pg_keyed_record *out = LOOKUP(pg_keyed_records, window->key);

	if (!out)
		return -ENOENT;
	out->window.record = *record;
	return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, out, sizeof(*out));
}

static __always_inline void delete_keyed_record(struct pg_cpu *cpu, __u32 key)
{
	if (!begin_map_change(cpu))
		return;
	bpf_map_delete_elem(&pg_keyed_records, &key);
	end_map_change(cpu);
}
