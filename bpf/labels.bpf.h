/*
 * A window's label. One that comes often has a slot, where its windows are counted. Any other is
 * sent to the loader with each duration, and only the loader gives out slots: so no stream of
 * labels can fill the table, and a label is counted from its first window.
 */
#pragma once

#include "table.bpf.h"

DEFINE_MAP(pg_label_index, HASH, __u64, __u32, PG_LABEL_SLOTS, 0);
DEFINE_MAP(pg_label_slots, ARRAY, __u32, struct pg_label_slot, PG_LABEL_SLOTS, BPF_F_MMAPABLE);

/* The tail of a struct pg_labelled_window, from `hash` on, for each window without a slot. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} pg_rare_labels MAP_SECTION;

static const struct pg_labelled_window blank_label;

/* NULL if its label has none, or has lost it since the open. */
static __always_inline struct pg_label_slot *label_slot_of(const struct pg_window *window)
{
	struct pg_label_slot *slot =
		config.has_label && window->label ? LOOKUP(pg_label_slots, window->label) : NULL;

	return slot && slot->hash == window->label_hash ? slot : NULL;
}

/* Where the label of the window under KEY is held, or NULL if there is no room. */
static __always_inline struct pg_labelled_window *label_text_create(__u32 key)
{
	struct pg_labelled_window *text = bpf_map_lookup_elem(&pg_labels, &key);
	struct pg_cpu *cpu = text ? NULL : this_cpu();

	if (!cpu || !begin_map_change(cpu))
		return text;
	bpf_map_update_elem(&pg_labels, &key, &blank_label, BPF_NOEXIST);
	end_map_change(cpu);
	return bpf_map_lookup_elem(&pg_labels, &key);
}

/* TEXT is the address of LENGTH bytes. */
__noinline int pg_hold_label_text(struct pg_window *window, __u64 text, __u64 length)
{
	if (!config.has_label || !window)
		return 0;

	struct pg_labelled_window *held = label_text_create(window->key);

	if (!held)
		return 0;
	length = clamp_size(length, PG_LABEL_SIZE);
	bpf_probe_read_kernel(held->text, length, (void *)text);
	held->text[length] = 0;
	held->text_size = length + 1;
	held->label_kind = PG_LABEL_TEXT;
	window->holds_label = 1;
	return 0;
}

/* Returns whether the label has a slot. If not, the window must hold its text. */
static __always_inline bool label_find(struct pg_window *window, __u64 hash)
{
	const __u64 key = hash ?: 1;
	const __u32 *index = bpf_map_lookup_elem(&pg_label_index, &key);

	window->label_hash = key;
	window->label = index ? *index : 0;
	return index;
}

/* Has the window hold its label's text, to be sent with its record. */
__noinline int pg_fetch_label_text(struct pg_window *window)
{
	const struct pg_label_slot *slot = window ? label_slot_of(window) : NULL;

	if (slot && !window->holds_label)
		pg_hold_label_text(window, address_of(slot->text), slot->length);
	return 0;
}

/* Returns whether the loader will get it. */
static __always_inline bool send_rare_label(const struct pg_window *window, __u64 duration,
					    __u64 judged)
{
	struct pg_labelled_window *held =
		window->holds_label ? LOOKUP(pg_labels, window->key) : NULL;
	struct pg_cpu *cpu = this_cpu();

	if (!held || !cpu || !begin_map_change(cpu))
		return false;

	const __u64 size = clamp_size(held->text_size, sizeof(held->text));

	held->hash = window->label_hash;
	held->duration_ns = duration;
	held->judged_ns = judged;

	const long status = bpf_ringbuf_output(&pg_rare_labels, &held->hash,
					       PG_RARE_LABEL_HEADER + size, BPF_RB_NO_WAKEUP);

	end_map_change(cpu);
	return !status;
}

__noinline int pg_count_label(const struct pg_window *window, __u64 duration, __u64 judged)
{
	if (!config.has_label || !window)
		return 0;

	struct pg_label_slot *slot = label_slot_of(window);

	if (!slot && !send_rare_label(window, duration, judged))
		slot = LOOKUP(pg_label_slots, 0);
	if (!slot)
		return 0;
	if (duration == PG_NO_DURATION) {
		__sync_fetch_and_add(&slot->abandoned, 1);
		return 0;
	}

	__u64 bucket = pg_bucket_of(duration);

	barrier_var(bucket);
	if (bucket < PG_BUCKETS)
		__sync_fetch_and_add(&slot->durations[bucket], 1);
	if (judged != duration)
		bucket = pg_bucket_of(judged);
	barrier_var(bucket);
	if (config.auto_threshold && bucket < PG_BUCKETS)
		__sync_fetch_and_add(&slot->judged[bucket], 1);
	if (duration > slot->max_ns)
		slot->max_ns = duration;
	/* Last, and never 0: it tells the loader that there is something to take. */
	__sync_fetch_and_add(&slot->sum_ns, duration ?: 1);
	return 0;
}

/* The window has ended. A thread keeps the room for its next label. */
static __always_inline void label_release(struct pg_cpu *cpu, struct pg_window *window)
{
	if (!config.has_label)
		return;
	if (window->holds_label && kind_of(window->key) != KEY_THREAD && begin_map_change(cpu)) {
		const __u32 key = window->key;

		bpf_map_delete_elem(&pg_labels, &key);
		end_map_change(cpu);
	}
	window->holds_label = 0;
	window->label = 0;
}
