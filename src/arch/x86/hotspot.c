#include "arch/hotspot.h"

#include <string.h>

#define WORD ((int64_t)WORD_BYTES)
#define SUM(base, offset) ((struct term){TERM_SUM, base, offset})
#define LOADED(base, offset) ((struct term){TERM_LOADED, base, offset})
#define KEPT ((struct term){0})

enum {
	RAX = 0,
	RBX = 3,
	RDI = 5,
	R11 = 11,
	/* On entry to the interpreter, the caller's SP from before the arguments were laid out. */
	SENDER_SP = 13,
	R13 = 13,
};

/* push %rbp; mov %rsp,%rbp */
#define ENTER "\x55\x48\x8b\xec"
#define ENTER_BYTES 4
#define MOV_BYTES 3
#define POP_FP "\x5d"

static void add(struct frame_exits *exits, struct term ip, struct term sp, struct term fp)
{
	if (exits->count < MAX_FRAME_EXITS)
		exits->all[exits->count++] = (struct frame_exit){ip, sp, .fp = fp};
}

static bool holds(struct text *text, uint64_t address, const char *code)
{
	uint8_t bytes[MAX_INSTRUCTION_BYTES];
	const size_t size = strlen(code);

	return text_read(text, address, bytes, size) == size && !memcmp(bytes, code, size);
}

struct frame_exit hotspot_sized_exit(int64_t size)
{
	return (struct frame_exit){LOADED(REGISTER_SP, size - WORD), SUM(REGISTER_SP, size),
				   .fp = LOADED(REGISTER_SP, size - 2 * WORD)};
}

static void add_sized(struct frame_exits *exits, int64_t size)
{
	const struct frame_exit sized = hotspot_sized_exit(size);

	add(exits, sized.ip, sized.sp, sized.fp);
}

void hotspot_add_compiled_exits(struct frame_exits *exits, int64_t size)
{
	for (int64_t pushed = 0; size >= 2 * WORD && pushed <= 4; pushed++)
		add_sized(exits, size + pushed * WORD);
}

struct frame_exit hotspot_bare_exit(void)
{
	return (struct frame_exit){LOADED(REGISTER_SP, 0), SUM(REGISTER_SP, WORD), .fp = KEPT};
}

void hotspot_add_leaving_exits(struct frame_exits *exits, struct text *text,
			       const uint64_t registers[REGISTER_COUNT])
{
	if (registers[REGISTER_SP] % HOTSPOT_STACK_ALIGNMENT)
		exits->all[exits->count++] = hotspot_bare_exit();
	else if (holds(text, registers[REGISTER_IP], POP_FP))
		add_sized(exits, 2 * WORD);
}

void hotspot_add_frameless_exits(struct frame_exits *exits)
{
	add(exits, LOADED(REGISTER_SP, 0), SUM(REGISTER_SP, WORD), KEPT);
	add(exits, LOADED(REGISTER_SP, 0), SUM(SENDER_SP, 0), KEPT);
	add(exits, SUM(RAX, 0), SUM(REGISTER_SP, 0), KEPT);
	add(exits, SUM(RAX, 0), SUM(SENDER_SP, 0), KEPT);
	add(exits, LOADED(REGISTER_SP, WORD), SUM(REGISTER_SP, 2 * WORD), KEPT);
}

void hotspot_add_stub_exits(struct frame_exits *exits, struct text *text, uint64_t ip, bool exact)
{
	if (exact && holds(text, ip - 1, ENTER))
		add_sized(exits, 2 * WORD);
	else if (exact && (holds(text, ip, ENTER) || holds(text, ip, "\xc3")))
		add(exits, LOADED(REGISTER_SP, 0), SUM(REGISTER_SP, WORD), KEPT);
	else
		add(exits, LOADED(REGISTER_FP, WORD), SUM(REGISTER_FP, 2 * WORD),
		    LOADED(REGISTER_FP, 0));
	/* The barrier at a method's entry pushes a word before it sets up its frame. */
	add(exits, LOADED(REGISTER_FP, 2 * WORD), SUM(REGISTER_FP, 3 * WORD),
	    LOADED(REGISTER_FP, 0));
}

uint64_t hotspot_frame_set_at(struct text *text, uint64_t start, uint64_t end)
{
	/* The return address, which was popped to make room for the locals, goes back first. */
	for (uint64_t at = start; at + ENTER_BYTES < end; at++)
		if (holds(text, at, "\x50" ENTER))
			return at + 1 + ENTER_BYTES;
	return end;
}

void hotspot_add_entry_exits(struct frame_exits *exits, uint64_t ip, bool exact,
			     uint64_t frame_set_at)
{
	(void)exact;
	if (ip != frame_set_at - MOV_BYTES) {
		add(exits, LOADED(REGISTER_SP, 0), SUM(SENDER_SP, 0), KEPT);
		add(exits, SUM(RAX, 0), SUM(SENDER_SP, 0), KEPT);
	}
	add(exits, LOADED(REGISTER_SP, WORD), SUM(SENDER_SP, 0), KEPT);
	/* The entries for sin and the like make room for their result. */
	add(exits, LOADED(REGISTER_SP, 2 * WORD), SUM(SENDER_SP, 0), KEPT);
}

bool hotspot_add_return_exits(struct frame_exits *exits, struct text *text, uint64_t ip)
{
	/* Each is: leave; pop the return address; move the caller's SP in; and later, jump. */
	static const struct {
		const char *code;
		const char *jump;
		int pop_bytes;
		int ip;
		int sp;
	} returns[] = {
		{"\xc9\x41\x5d\x48\x8b\xe3", "\x41\xff\xe5", 2, R13, RBX},
		{"\xc9\x5f\x49\x8b\xe3", "\xff\xe7", 1, RDI, R11},
	};
	const int farthest_jump = 40;

	for (size_t i = 0; i < sizeof(returns) / sizeof(*returns); i++) {
		for (int back = 1; back < farthest_jump; back++) {
			if (holds(text, ip - back, returns[i].jump))
				break;
			if (!holds(text, ip - back, returns[i].code))
				continue;
			add(exits,
			    back <= returns[i].pop_bytes ? LOADED(REGISTER_SP, 0)
							 : SUM(returns[i].ip, 0),
			    SUM(returns[i].sp, 0), KEPT);
			return true;
		}
	}
	return false;
}

struct frame_exit hotspot_interpreted_exit(const uint64_t registers[REGISTER_COUNT])
{
	const bool has_sender_sp = registers[REGISTER_SP] < registers[REGISTER_FP];

	return (struct frame_exit){LOADED(REGISTER_FP, WORD),
				   has_sender_sp ? LOADED(REGISTER_FP, -WORD) : SUM(SENDER_SP, 0),
				   .fp = LOADED(REGISTER_FP, 0)};
}
