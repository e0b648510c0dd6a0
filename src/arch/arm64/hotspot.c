#include "arch/hotspot.h"

#define WORD ((int64_t)WORD_BYTES)
#define SUM(base, offset) ((struct term){TERM_SUM, base, offset})
#define LOADED(base, offset) ((struct term){TERM_LOADED, base, offset})
#define KEPT ((struct term){0})
#define SENDER_SP_SLOT (-1)

static void add(struct frame_exits *exits, struct frame_exit exit)
{
	if (exits->count < MAX_FRAME_EXITS)
		exits->all[exits->count++] = exit;
}

struct frame_exit hotspot_sized_exit(int64_t size)
{
	return (struct frame_exit){LOADED(REGISTER_SP, size - WORD), SUM(REGISTER_SP, size),
				   LOADED(REGISTER_SP, size - 2 * WORD)};
}

void hotspot_add_frameless_exits(struct frame_exits *exits)
{
	add(exits, (struct frame_exit){SUM(REGISTER_LINK, 0), SUM(REGISTER_SP, 0), KEPT});
}

void hotspot_add_compiled_exits(struct frame_exits *exits, int64_t size)
{
	add(exits, hotspot_sized_exit(size));
}

void hotspot_add_stub_exits(struct frame_exits *exits, struct text *text, uint64_t ip, bool exact)
{
	(void)text;
	(void)ip;
	if (!exact)
		add(exits, (struct frame_exit){LOADED(REGISTER_FP, WORD),
					       SUM(REGISTER_FP, 2 * WORD), LOADED(REGISTER_FP, 0)});
}

uint64_t hotspot_frame_set_at(struct text *text, uint64_t start, uint64_t end)
{
	(void)text;
	(void)start;
	return end;
}

void hotspot_add_entry_exits(struct frame_exits *exits, uint64_t ip, uint64_t frame_set_at)
{
	(void)ip;
	(void)frame_set_at;
	hotspot_add_frameless_exits(exits);
}

bool hotspot_add_return_exits(struct frame_exits *exits, struct text *text, uint64_t ip)
{
	(void)exits;
	(void)text;
	(void)ip;
	return false;
}

struct frame_exit hotspot_interpreted_exit(const uint64_t registers[REGISTER_COUNT])
{
	(void)registers;
	return (struct frame_exit){LOADED(REGISTER_FP, WORD),
				   LOADED(REGISTER_FP, SENDER_SP_SLOT * WORD),
				   LOADED(REGISTER_FP, 0)};
}
