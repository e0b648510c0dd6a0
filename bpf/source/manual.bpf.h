/* The manual gate: one window over the whole target, which the loader has a sweep open and end. */
#pragma once

#include "window.bpf.h"

static __always_inline void open_manual(void *ctx, __u64 now)
{
	const __u32 key = make_key(KEY_MANUAL, KEY_ID_MASK);
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return;

	struct pg_entry *entry = entry_find(key) ?: entry_create(cpu, key);

	if (!entry) {
		COUNT(cpu, windows_lost);
		return;
	}

	struct pg_window *window = &entry->window;

	if (!claim(window, PG_IDLE))
		return;
	window->scope = PG_SCOPE_ALL;
	window->exempt = 1;
	if (window_open(ctx, cpu, window, now))
		window_send(ctx, window, NULL, PG_STILL_OPEN, PG_END_STOP);
}
