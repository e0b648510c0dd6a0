/* Names from text: JIT maps, kallsyms and mangled symbols. */
#include "named_stack.h"

#include <pthread.h>

#include "elf/demangle.h"
#include "os/limits.h"
#include "symbol/names/jit_map.h"
#include "symbol/names/kernel_programs.h"
#include "symbol/names/kernel_symbols.h"
#include "os/kallsyms.h"

static void feed(struct jit_map *map, const char *text)
{
	jit_map_feed(map, text, strlen(text));
}

static void jit_lines_count_once_they_are_whole(void **state)
{
	struct jit_map map = {0};

	(void)state;
	feed(&map, "1000 10 JS:*handle /srv/a b.js:1\r\n0x2000\t0x10  half");
	assert_string_equal(jit_map_find(&map, 0x100f), "JS:*handle /srv/a b.js:1");
	assert_null(jit_map_find(&map, 0x1010));
	assert_null(jit_map_find(&map, 0x2000));
	feed(&map, " done\n\nnonsense\n3000 10\n3000 0 empty\n3000 -1 minus\n3000 10x glued\n"
		   "ffffffffffffffff 3010 wraps\n");
	assert_string_equal(jit_map_find(&map, 0x2000), "half done");
	assert_null(jit_map_find(&map, 0x3000));
	jit_map_clear(&map);
}

static void the_latest_jit_entry_wins(void **state)
{
	enum {
		ENTRIES = 500,
		SPAN = 1 << 20
	};
	uint64_t starts[ENTRIES];
	uint64_t sizes[ENTRIES];
	struct jit_map map = {0};
	unsigned int seed = 1;
	char text[64];

	(void)state;
	for (int i = 0; i < ENTRIES; i++) {
		starts[i] = rand_r(&seed) % SPAN;
		sizes[i] = 1 + rand_r(&seed) % (16 << rand_r(&seed) % 14);
		snprintf(text, sizeof(text), "%lx %lx %d\n", starts[i], sizes[i], i);
		feed(&map, text);
	}
	for (uint64_t address = 0; address < SPAN; address += 37) {
		int latest = ENTRIES - 1;

		while (latest >= 0 && address - starts[latest] >= sizes[latest])
			latest--;
		assert_int_equal(strtol(jit_map_find(&map, address) ?: "-1", NULL, 10), latest);
	}
	jit_map_clear(&map);
}

static void assert_demangled(const char *name, const char *expected)
{
	auto_free char *text = demangle(name);

	assert_string_equal(text, expected);
}

static void a_full_jit_map_forgets_the_older_names(void **state)
{
	auto_with(jit_map_clear) struct jit_map map = {0};
	const uint64_t fitting = (64 << 20) / 4096;

	(void)state;
	for (uint64_t start = 1; start <= 2 * fitting - 1; start++) {
		auto_free char *line = xasprintf("%lx 1 %04000d\n", start, 0);

		jit_map_feed(&map, line, strlen(line));
		if (start == fitting)
			assert_non_null(jit_map_find(&map, 1));
	}
	assert_null(jit_map_find(&map, 1));
	assert_non_null(jit_map_find(&map, 2 * fitting - 1));
}

static void demangles_cxx_and_rust(void **state)
{
	(void)state;
	assert_demangled("_ZN4node5StartEiPPc", "node::Start");
	assert_demangled("_ZN3std2rt10lang_start17h0123456789abcdefE", "std::rt::lang_start");
	assert_demangled("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
	assert_demangled("_Znonsense", "_Znonsense");
	assert_demangled("i", "i");
}

static void a_name_that_explodes_is_cut(void **state)
{
	char name[1024] = "_Z1fI1AIiiE";

	(void)state;
	/* Each argument is the one before it, twice. */
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		snprintf(strchr(name, 0), 32, "S0_IS%c_S%c_E%s", *digit, *digit,
			 digit[1] ? "" : "Evv");

	auto_free char *text = demangle(name);

	assert_int_equal(strlen(text), MAX_NAME_BYTES);
}

static struct kernel_symbols *parse(char *text)
{
	auto_fclose FILE *file = fmemopen(text, strlen(text), "r");

	return kernel_symbols_parse(&(struct kallsyms){.file = file});
}

static const char *kernel_name(const struct kernel_symbols *table, uint64_t address)
{
	static char name[64];
	struct kernel_symbol symbol;

	if (!kernel_symbols_find(table, address, &symbol))
		return "";
	snprintf(name, sizeof(name), "%s%s", symbol.name, symbol.module ?: "");
	return name;
}

static void kernel_symbols_end_where_they_should(void **state)
{
	struct kernel_symbols *table = parse("0000000000001000 A cpu_variable\n"
					     "ffffffff81000000 T _text\n"
					     "ffffffff81000100 T __x64_sys_getpid\n"
					     "ffffffff81000100 T __ia32_sys_getpid\n"
					     "ffffffff81000200 T _etext\n"
					     "ffffffffc0002000 t ext4_read\t[ext4]\n"
					     "ffffffffc0001000 t ext4_write\t[ext4]\n"
					     "ffffffffc0003000 d ext4_table\t[ext4]\n"
					     "ffffffffc0100000 t bpf_prog_01_pg_tick\t[bpf]\n");

	(void)state;
	assert_int_equal(kernel_symbols_base(table), 0xffffffff81000000);
	assert_string_equal(kernel_name(table, 0xffffffff810001ff), "__x64_sys_getpid");
	assert_string_equal(kernel_name(table, 0xffffffff81000200), "");
	assert_string_equal(kernel_name(table, 0xffffffffc0001fff), "ext4_write[ext4]");
	assert_string_equal(kernel_name(table, 0xffffffffc0003000), "");
	assert_string_equal(kernel_name(table, 0xffffffffc0100010), "bpf_prog_01_pg_tick[bpf]");
	assert_string_equal(kernel_name(table, 0xffffffffc0200000), "");
	kernel_symbols_release(table);

	table = parse("0000000000000000 T _text\n0000000000000000 T schedule\n");
	assert_string_equal(kernel_name(table, 0xffffffff81000010), "");
	kernel_symbols_release(table);
}

static void kallsyms_is_left_where_the_programs_are_known(void **state)
{
	const uint64_t first = 0xffffffffd0000000;
	const uint64_t announced = first + 16UL * 3000;
	auto_free char *text = NULL;
	size_t size;
	FILE *list = open_memstream(&text, &size);

	(void)state;
	for (unsigned long address = first; address < first + 16UL * 4000; address += 16)
		fprintf(list, "%lx t bpf_prog_%lx\t[bpf]\n", address, (address - first) / 16);
	fclose(list);
	kernel_programs_add(&(struct tracking){TRACKING_KERNEL_CODE, 1, .start = announced,
					       .length = 16, .name = "bpf_prog_bb8"});

	struct kernel_symbols *table = parse(text);

	assert_string_equal(kernel_name(table, announced - 16), "bpf_prog_bb7[bpf]");
	assert_string_equal(kernel_name(table, announced + 16UL * 900), "");
	kernel_symbols_release(table);

	/* Some that came later may not have been announced. */
	kernel_programs_note_gap(2);
	table = parse(text);
	assert_string_equal(kernel_name(table, announced + 16UL * 900), "bpf_prog_f3c[bpf]");
	kernel_symbols_release(table);
}

#define CODE 0xffffffffff000000ULL

/* Announces made-up kernel functions, 16 bytes each, and returns a chain through them. */
static size_t announce(uint64_t time, const char *names, uint64_t *chain)
{
	auto_free char *copy = xstrdup(names);
	size_t count = 0;

	for (char *rest = copy; rest; count++) {
		const struct tracking record = {TRACKING_KERNEL_CODE, time,
						.start = CODE + 16 * count, .length = 16,
						.name = strsep(&rest, " ")};

		kernel_programs_add(&record);
		chain[count] = record.start + 8;
	}
	return count;
}

static void cuts_its_own_interrupt(void **state)
{
	struct symbolizer *symbolizer = *state;
	uint64_t chain[8];
	struct raw_stack raw = {.time = 15, .kernel = chain, .in_own_interrupt = true};

	raw.kernel_count = announce(
		10, "bpf_prog_1 asm_sysvec_irq_work victim asm_common_interrupt older", chain);
	/* Stopped at its first byte: as a return address, that would be in the function before. */
	chain[2] -= 8;
	announce(20, "bpf_prog_2", chain);
	assert_string_equal(fold(symbolizer_stack(symbolizer, &raw)).text,
			    "victim;asm_common_interrupt;older;");
	raw.in_own_interrupt = false;
	raw.kernel_count = 1;
	assert_string_equal(fold(symbolizer_stack(symbolizer, &raw)).text, "bpf_prog_1;");
	raw.time = 25;
	assert_string_equal(fold(symbolizer_stack(symbolizer, &raw)).text, "bpf_prog_2;");
}

static void tells_what_woke_a_thread(void **state)
{
	static const char *const cases[][3] = {
		{"bpf_prog_1 bpf_trace_run1 try_to_wake_up futex_wake",
		 "try_to_wake_up;futex_wake;", ""},
		{"bpf_trace_run1 hrtimer_wakeup asm_sysvec_apic_timer_interrupt bystander",
		 "hrtimer_wakeup;asm_sysvec_apic_timer_interrupt;", "[timer]"},
		{"tcp_rcv hrtimer_interrupt asm_common_interrupt",
		 "tcp_rcv;hrtimer_interrupt;asm_common_interrupt;", "[network]"},
		{"bio_endio fred_extint asm_fred_entrypoint_user",
		 "bio_endio;fred_extint;asm_fred_entrypoint_user;", "[disk]"},
		{"tcp_sendmsg asm_fred_entrypoint_user", "tcp_sendmsg;asm_fred_entrypoint_user;",
		 ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *interrupt;
		uint64_t chain[8];
		const size_t count = announce(100 + i, cases[i][0], chain);

		assert_string_equal(fold(symbolizer_waker(*state, chain, count, &interrupt)).text,
				    cases[i][1]);
		assert_string_equal(interrupt ?: "", cases[i][2]);
	}
}

static void *get_table(void *unused)
{
	(void)unused;
	return kernel_symbols_get(0);
}

static void threads_share_one_kernel_table(void **state)
{
	pthread_t threads[2];
	void *tables[2];

	(void)state;
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, get_table, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], &tables[i]);
	assert_ptr_equal(tables[0], tables[1]);
	assert_int_equal(kernel_symbols_base(tables[0]) != 0, kallsyms_shows_addresses());
	for (int i = 0; i < 2; i++)
		kernel_symbols_release(tables[i]);
}

static int start(void **state)
{
	*state = symbolizer_new(false);
	return 0;
}

static int stop(void **state)
{
	symbolizer_free(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jit_lines_count_once_they_are_whole),
		cmocka_unit_test(the_latest_jit_entry_wins),
		cmocka_unit_test(a_full_jit_map_forgets_the_older_names),
		cmocka_unit_test(demangles_cxx_and_rust),
		cmocka_unit_test(a_name_that_explodes_is_cut),
		cmocka_unit_test(kernel_symbols_end_where_they_should),
		cmocka_unit_test(kallsyms_is_left_where_the_programs_are_known),
		cmocka_unit_test(threads_share_one_kernel_table),
		cmocka_unit_test(cuts_its_own_interrupt),
		cmocka_unit_test(tells_what_woke_a_thread),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
