/* Which instructions get probes: in assembly made for the purpose, and in real programs. */
#include "probe_support.h"

#include <asm/ptrace.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/map.h"
#include "probe/code/entry.h"
#include "probe/code/exits.h"
#include "probe/usdt.h"

static void plan_prologue(const char *function, const char *label)
{
	auto_free char *during = xasprintf("during=func:%s", function);

	assert_done(make_plan(workload("prologues"), WORDS(during, label)));
}

static void assert_place_is_at(size_t index, const char *function, const char *suffix)
{
	auto_free char *name = xasprintf("%s%s", function, suffix);

	if (place_at(index)->offset != offset_of_symbol(workload("prologues"), name))
		fail_msg("the probe is not at %s", name);
}

static void probes_move_only_where_it_is_the_same(UNUSED void **state)
{
	static const char *const functions[] = {"marked",   "swapped", "clobbers", "loops",
						"grows",    "shared",  "joins",	   "branches",
						"has_data", "switches"};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		plan_prologue(functions[i], NULL);
		assert_place_is_at(0, functions[i], "_entry");
		assert_place_is_at(1, functions[i], "_exit");
		assert_int_equal(last.plan->places.count -
					 count_places(PLACE_UPROBE, USE_AS_RETURN_SITE),
				 strcmp(functions[i], "branches") ? 2 : 3);
	}
}

static void a_loop_at_the_entry_is_pointed_out(UNUSED void **state)
{
	assert_done(make_plan(workload("prologues"), WORDS("on=uprobe:spins", "for=1s")));
	assert_int_equal(last.plan->notices.count, 1);
	assert_holds(last.plan->notices.items[0], "every turn");
}

static void a_moved_return_knows_the_stack(UNUSED void **state)
{
	plan_prologue("marked", NULL);
	assert_false(place_at(0)->action.stepped);
	assert_false(place_at(1)->action.stepped);
	assert_int_equal(place_at(0)->action.frame_offset, 0);
	assert_int_equal(place_at(1)->action.frame_offset, 8);
}

static void arguments_in_use_hold_a_probe_back(UNUSED void **state)
{
	plan_prologue("swapped", "label=arg1");
	assert_place_is_at(0, "swapped", "_entry");
	assert_int_equal(place_at(0)->label.base, offsetof(struct pt_regs, rdi));

	plan_prologue("clobbers", "label=arg1");
	assert_place_is_at(0, "clobbers", "_entry");
	plan_prologue("clobbers", "label=arg0");
	assert_place_is_at(0, "clobbers", "");
	assert_true(place_at(0)->action.stepped);

	assert_done(make_plan(workload("prologues"), WORDS("on=uretprobe:clobbers", "for=1s")));
	assert_place_is_at(0, "clobbers", "_exit");
	assert_done(make_plan(workload("prologues"),
			      WORDS("on=uretprobe:clobbers if retval", "for=1s")));
	assert_true(place_at(last.plan->places.count - 1)->action.stepped);
}

static FILE *start_objdump(const char *path, pid_t *pid)
{
	const char *const *argv = WORDS("objdump", "-d", "--no-show-raw-insn", path);
	posix_spawn_file_actions_t actions;
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	assert_int_equal(posix_spawnp(pid, argv[0], &actions, NULL, (char **)argv, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	return fdopen(ends[0], "r");
}

static char is_return;
static char is_other;

/* From each instruction's address to &is_return or &is_other. */
static struct map disassemble(const char *path)
{
	struct map instructions = {};
	auto_free char *line = NULL;
	size_t size = 0;
	pid_t pid;
	auto_fclose FILE *listing = start_objdump(path, &pid);

	while (getline(&line, &size, listing) > 0) {
		char *end;
		uint64_t address = strtoull(line, &end, 16);

		if (!strncmp(end, ":\t", 2))
			map_put(&instructions, address,
				!strncmp(end, ":\tret", 5) || strstr(end, "z ret") ? &is_return
										   : &is_other);
	}
	waitpid(pid, NULL, 0);
	return instructions;
}

static void check_function(struct binary *binary, struct range range, const struct map *truth)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};
	struct function function = {.code = range, .symbol = "f"};
	struct entry_site entry = entry_find(binary, &function, 0);
	auto_with(code_sites_free) struct code_sites exits =
		exits_find(binary, &function, entry.site.address, false).sites;

	assert_true(disassembly_add(&code, range));
	vec_for_each(instruction, &code.instructions)
		assert_ptr_equal(map_get(truth, instruction->address),
				 instruction->flow == FLOW_RETURN ? &is_return : &is_other);
	assert_true(!entry.site.address || map_get(truth, entry.site.address));
	vec_for_each(site, &exits.all)
		assert_non_null(map_get(truth, site->address));
}

static void check_against_objdump(const char *path, size_t every)
{
	auto_with(cleanup_binary) struct binary *binary = binary_new(untrusted_open(path), path, 0);
	size_t undecodable = 0;

	if (!binary) {
		skip();
		return; /* cmocka does not declare that skip() never returns */
	}

	auto_with(map_free) struct map truth = disassemble(path);

	const struct eh_functions *functions = eh_frame_functions(binary_eh_frame(binary));

	assert_true(functions->all.count > 1000);
	for (size_t i = 0; i < functions->all.count; i += every) {
		auto_with(disassembly_free) struct disassembly code = {.binary = binary};
		struct range range = binary_function_at(binary, functions->all.items[i].start);

		/* The signal trampoline's entry in the table starts a byte early. */
		if (map_get(&truth, range.start) && disassembly_add(&code, range))
			check_function(binary, range, &truth);
		else
			undecodable++;
	}
	assert_in_range(undecodable, 0, 10);
}

static void libc_decodes_as_objdump_has_it(UNUSED void **state)
{
	check_against_objdump("/lib/x86_64-linux-gnu/libc.so.6", 2);
}

static void redis_decodes_as_objdump_has_it(UNUSED void **state)
{
	check_against_objdump("/usr/bin/redis-server", 5);
}

static void usdt_operands_of_every_form(UNUSED void **state)
{
#define AT(name) offsetof(struct pt_regs, name)
	static const struct {
		const char *text;
		struct pg_operand operand;
	} cases[] = {
		{"-4@%r12d", {PG_SOURCE_CONTEXT, .base = AT(r12), .size = 4, .is_signed = 1}},
		{"1@%ch", {PG_SOURCE_CONTEXT, .base = AT(rcx) + 1, .size = 1}},
		{"%rdi", {PG_SOURCE_CONTEXT, .base = AT(rdi), .size = 8}},
		{"1@$-1", {PG_SOURCE_CONSTANT, .value = 255, .size = 1}},
		{"8@-0x18(%rbp)",
		 {PG_SOURCE_USER_MEMORY, .value = -24, .base = AT(rbp), .size = 8}},
		{"2@(%rax,%rdx,4)",
		 {PG_SOURCE_USER_MEMORY, .base = AT(rax), .index = AT(rdx), .scale = 4, .size = 2}},
	};
	auto_with(cleanup_binary) struct binary *binary =
		binary_new(untrusted_open(workload("probed")), "", 0);
	struct pg_operand operand;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct pg_operand *expected = &cases[i].operand;

		assert_null(usdt_parse_operand(binary, 0, cases[i].text, &operand));
		assert_int_equal(operand.source, expected->source);
		assert_int_equal(operand.value, expected->value);
		assert_int_equal(operand.base, expected->base);
		assert_int_equal(operand.index * operand.scale, expected->index * expected->scale);
		assert_int_equal(operand.size, expected->size);
		assert_int_equal(operand.is_signed, expected->is_signed);
	}
	for (const char *const *text = WORDS("8f@%xmm0", "8@%fs:8", "4@gone(%rip)", "3@%eax", "8@",
					     "4@(%eax)", "8@(%rax", "@", "8@4(%rip)");
	     *text; text++)
		assert_non_null(usdt_parse_operand(binary, 0, *text, &operand));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(probes_move_only_where_it_is_the_same),
		TEST(a_loop_at_the_entry_is_pointed_out),
		TEST(a_moved_return_knows_the_stack),
		TEST(arguments_in_use_hold_a_probe_back),
		TEST(libc_decodes_as_objdump_has_it),
		TEST(redis_decodes_as_objdump_has_it),
		TEST(usdt_operands_of_every_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
