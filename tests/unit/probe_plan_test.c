/* From probes to places, in real files. Nothing is attached. */
#include "probe_support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "elf_damage.h"
#include "probe/pacer_path.h"
#include "probe/tracepoint.h"

#define POSTGRES "/usr/lib/postgresql/15/bin/postgres"
#define REDIS "/usr/bin/redis-server"
#define LIBCAP "/lib/x86_64-linux-gnu/libcap.so.2"
#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"

static void needs(const char *path)
{
	if (access(path, R_OK))
		skip();
}

static void a_return_is_planned_in_the_function_and_in_its_callers(UNUSED void **state)
{
	assert_done(make_plan(workload("probed"), WORDS("during=func:handle")));
	assert_int_equal(count_places(PLACE_UPROBE, USE_AS_EXIT), 1);
	assert_int_equal(count_places(PLACE_UPROBE, USE_AS_RETURN_SITE), 1);
	assert_false(last.plan->needs_exits);
	assert_int_equal(last.plan->notices.count, 0);
}

static void code_that_is_not_called_has_no_return(UNUSED void **state)
{
	assert_refused(make_plan(workload("probed"), WORDS("during=func:_start")), "jumped to");
	assert_refused(make_plan(workload("probed"), WORDS("during=func:with_cold_part.cold")),
		       "jumped to");
}

static void a_library_that_can_be_run_is_still_a_library(UNUSED void **state)
{
	needs(LIBCAP);
	assert_done(make_plan(workload("probed"), WORDS("during=func:" LIBCAP ":cap_init")));
	assert_true(place_at(0)->in_library);
	assert_done(make_plan(workload("probed"), WORDS("during=func:handle")));
	assert_false(place_at(0)->in_library);
	assert_done(make_plan(workload("probed-static"), WORDS("during=func:handle")));
	assert_false(place_at(0)->in_library);
}

static void code_past_a_limit_is_left_to_its_callers(UNUSED void **state)
{
	const char *program = workload("oversized");

	assert_done(make_plan(program, WORDS("during=func:many_returns")));
	assert_false(last.plan->needs_return_sites);
	for (const char *const *rule =
		     WORDS("during=func:too_long", "during=func:too_many_returns");
	     *rule; rule++) {
		assert_done(make_plan(program, WORDS(*rule)));
		assert_int_equal(count_places(PLACE_UPROBE, USE_AS_EXIT), 0);
		assert_true(last.plan->needs_return_sites);
	}
}

static void too_many_places_are_refused_with_the_limit(UNUSED void **state)
{
	const char *program = workload("oversized");

	assert_refused(make_plan(program, WORDS("during=func:copied")), "over 128 functions");
	assert_done(make_plan(program, WORDS("on=usdt:shop:everywhere", "for=1s")));
	assert_int_equal(last.plan->places.count, 1024);
	assert_int_equal(make_plan(program, WORDS("on=usdt:shop:everywhere", "off=usdt:shop:once")),
			 -E2BIG);
	assert_holds(last.error.text, "1024 places");
}

static void go_is_followed_by_goroutine(UNUSED void **state)
{
	needs("/usr/bin/gofmt");
	assert_done(make_plan("/usr/bin/gofmt", WORDS("during=func:main.main")));
	assert_true(last.plan->by_goroutine);
	assert_done(make_plan("/usr/bin/gofmt", WORDS("on=uprobe:main.main", "for=1s")));
	assert_false(last.plan->by_goroutine);
	assert_refused(
		make_plan("/usr/bin/gofmt", WORDS("during=func:main.main", "count=page-faults")),
		"--count follows a thread");
}

static void overloads_are_listed_or_chosen(UNUSED void **state)
{
	const char *program = workload("throwing");

	assert_refused(make_plan(program, WORDS("during=func:shop::price")),
		       "\n    shop::price(int)");
	assert_holds(last.error.text, "\n    shop::price(char const*, int)");
	assert_done(make_plan(program, WORDS("during=func:_ZN4shop5priceEPKci")));

	uint64_t offset = place_at(0)->offset;

	assert_done(make_plan(program, WORDS("during=func:shop::price(char const *,int)")));
	assert_int_equal(place_at(0)->offset, offset);
	assert_refused(make_plan(program, WORDS("during=func:check_out")), "'shop::check_out'?");
}

static void assert_probed_near(const void *function)
{
	Dl_info library;

	assert_true(dladdr(function, &library));
	assert_int_equal(last.plan->places.count, 1);
	assert_in_range(place_at(0)->offset - ((char *)function - (char *)library.dli_fbase), 0,
			32);
}

static void imports_resolve_to_the_implementation(UNUSED void **state)
{
	void *libc = dlopen(LIBC, RTLD_LAZY);
	pid_t self = getpid();
	const struct probe_target running = {.pids = &self, .pid_count = 1};

	assert_done(make_plan(workload("probed"), WORDS("on=uprobe:strlen", "for=1s")));
	assert_probed_near(dlsym(libc, "strlen"));
	assert_done(make_plan_for(&running, WORDS("on=uprobe:libc:memcpy", "for=1s")));
	assert_probed_near(dlsym(libc, "memcpy"));
	assert_true(place_is_mapped_in(place_at(0), self));
	assert_done(make_plan_for(&running, WORDS("on=uprobe:c:pthread_cond_wait", "for=1s")));
	assert_probed_near(dlsym(libc, "pthread_cond_wait"));
	assert_done(make_plan_for(
		&running, WORDS("on=uprobe:libc.so.6:pthread_cond_wait@GLIBC_2.2.5", "for=1s")));
	assert_probed_near(dlvsym(libc, "pthread_cond_wait", "GLIBC_2.2.5"));
	dlclose(libc);

	assert_refused(make_plan(workload("probed"), WORDS("during=func:probed:nanosleep")),
		       "only calls");
	assert_done(make_plan(workload("probed"), WORDS("on=uprobe:chosen", "for=1s")));
	assert_int_equal(last.plan->places.count, 2);
	assert_false(place_is_mapped_in(place_at(0), self));
}

static void postgres_probes_have_semaphores(UNUSED void **state)
{
	needs(POSTGRES);
	assert_done(make_plan(POSTGRES, WORDS("on=usdt:postgresql:query__start", "label=str(arg0)",
					      "off=usdt:postgresql:checkpoint__done if arg2 > 0")));
	assert_int_not_equal(place_at(0)->semaphore_offset, 0);
	assert_false(place_at(0)->action.stepped);
	assert_int_equal(place_at(0)->label.pointer, PG_POINTER_USER);
	assert_int_equal(place_at(1)->terms.items[0].operand.source, PG_SOURCE_USER_MEMORY);
	assert_refused(make_plan(POSTGRES, WORDS("on=usdt:postgresql:query-start", "for=1s")),
		       "'postgresql:query__start'");
}

static void values_that_a_place_lacks_are_refused(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"on=uprobe:handel", "did you mean 'handle'"},
		{"on=uprobe:handle if retval", "not known at entry"},
		{"on=uretprobe:handle if arg0", "gone when the function returns"},
		{"on=uprobe:handle if arg1 == \"a\"", "write str(arg1)"},
		{"on=uprobe:handle if comm == 1", "is text"},
		{"on=uprobe:handle if comm == \"a_very_long_thread_name\"", "\"a_very_long_thr\""},
		{"on=usdt:shop:order if arg4",
		 "only arg0, arg1, arg2, arg3, comm\n    arg4\n    ^~~~"},
		{"on=usdt:shop:order if str(arg0) == \"a\"", "not an address"},
		{"on=usdt:shop:paid if arg1", "cannot read"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(make_plan(workload("probed"), WORDS(cases[i][0], "for=1s")),
			       cases[i][1]);
}

static void copy_file(const char *from, const char *to, size_t size)
{
	auto_close int source = open(from, O_RDONLY);
	auto_close int copy = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);

	assert_true(sendfile(copy, source, NULL, size) >= 0);
}

static void absent_and_damaged_files(UNUSED void **state)
{
	char folder[] = "/tmp/perfgate-test-XXXXXX";
	auto_free char *path = xasprintf("%s/app", mkdtemp(folder));
	auto_free char *next = xasprintf("%s/next", folder);
	auto_free char *during = xasprintf("during=func:%s:handle", path);
	const struct probe_target nobody = {};

	assert_int_equal(make_plan_for(&nobody, WORDS("during=func:handle")), -ENOENT);
	assert_int_equal(make_plan_for(&nobody, WORDS(during)), -ENOENT);
	assert_int_equal(mkfifo(path, 0600), 0);
	assert_refused(make_plan_for(&nobody, WORDS(during)), "not a 64-bit ELF");
	unlink(path);
	for (size_t size = 0; size < 30000; size += 997) {
		copy_file(workload("probed"), path, size);
		assert_int_equal(make_plan_for(&nobody, WORDS(during)), -EINVAL);
	}

	copy_file(workload("probed"), path, 1 << 30);
	assert_done(make_plan_for(&nobody, WORDS(during)));
	assert_false(plan_is_stale(last.plan, last.rule, &nobody));
	copy_file(workload("throwing"), next, 1 << 30);
	assert_int_equal(rename(next, path), 0);
	assert_false(plan_is_stale(last.plan, last.rule, &nobody));
	copy_file(workload("probed-lld"), next, 1 << 30);
	assert_int_equal(rename(next, path), 0);
	assert_true(plan_is_stale(last.plan, last.rule, &nobody));
	unlink(path);
	rmdir(folder);
}

/* Plans a probe in a copy of PROGRAM whose SECTION claims SIZE bytes, and must not read those. */
static int plan_with_resized(const char *program, const char *section, uint64_t size)
{
	auto_close int fd = memfd_create("app", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	auto_free char *during = xasprintf("during=func:%s:handle", path);

	copy_file(workload(program), path, 1 << 30);
	resize_section(fd, section, size);

	const uint64_t before = bytes_read();
	const int err = make_plan_for(&(struct probe_target){}, WORDS(during));

	if (bytes_read() - before > 1 << 20)
		fail_msg("%s was read", section);
	return err;
}

static void enormous_sections_are_not_read(UNUSED void **state)
{
	for (const char *const *name = WORDS(".shstrtab", ".note.gnu.build-id", ".eh_frame_hdr");
	     *name; name++)
		plan_with_resized("probed-stripped", *name, 300 << 20);
}

static void a_table_past_its_limit_is_not_read(UNUSED void **state)
{
	for (const char *const *name = WORDS(".symtab", ".strtab"); *name; name++)
		assert_refused(plan_with_resized("probed", *name, sizeof(Elf64_Sym) * (45 << 20)),
			       "over 1 GiB");
}

static void a_file_without_section_headers_says_so(UNUSED void **state)
{
	auto_close int fd = memfd_create("app", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	Elf64_Ehdr header;

	copy_file(workload("probed"), path, 1 << 30);
	assert_int_equal(pread(fd, &header, sizeof(header), 0), sizeof(header));
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	assert_int_equal(pwrite(fd, &header, sizeof(header), 0), sizeof(header));
	assert_refused(make_plan(path, WORDS("during=func:handle")), "no section headers");
	assert_refused(make_plan(path, WORDS("on=usdt:shop:order", "for=1s")),
		       "no section headers");
}

/* As a real-time kernel has it, with a common field that moves the others. */
#define FORMAT(fields)                                                                             \
	"name: example\nID: 321\nformat:\n"                                                        \
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"                     \
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"                                 \
	"\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n"        \
	"\n" fields "\nprint fmt: \"%s\", __unheard_of(REC->a ? { 1 } :)\n"

static void tracepoint_fields_come_from_the_format(UNUSED void **state)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};

	assert_done(tracepoint_parse(
		"any",
		FORMAT("\tfield:short delta;\toffset:12;\tsize:2;\tsigned:1;\n"
		       "\tfield:char comm[16];\toffset:14;\tsize:16;\tsigned:0;\n"
		       "\tfield:__data_loc char[] path;\toffset:32;\tsize:4;\tsigned:0;\n"
		       "\tfield:__rel_loc char[] note;\toffset:36;\tsize:4;\tsigned:0;\n"
		       "\tfield:const char * name;\toffset:40;\tsize:8;\tsigned:0;\n"
		       "\tfield:u32 words[4];\toffset:48;\tsize:16;\tsigned:0;\n"),
		&tracepoint, &last.error));

	const struct value *fields = tracepoint.fields.all.items;

	assert_int_equal(tracepoint.id, 321);
	assert_int_equal(tracepoint.fields.all.count, 6);
	assert_true(fields[0].operand.base == 12 && fields[0].operand.size == 2 &&
		    fields[0].operand.is_signed);
	assert_true(fields[1].operand.source == PG_SOURCE_CONTEXT_TEXT &&
		    fields[1].operand.value == 16);
	assert_true(fields[2].operand.source == PG_SOURCE_DATA_LOC && fields[2].operand.base == 32);
	assert_int_equal(fields[3].operand.source, PG_SOURCE_REL_LOC);
	assert_true(fields[4].is_string && fields[4].pointer == PG_POINTER_KERNEL);
	assert_non_null(fields[5].problem);
}

static void the_pacers_own_path_is_known(UNUSED void **state)
{
	for (const char *const *name =
		     WORDS("hrtimer_start_range_ns", "irq_work_queue", "_raw_spin_lock",
			   "perf_output_begin", "try_to_wake_up", "lapic_next_event");
	     *name; name++)
		assert_true(function_is_on_pacer_path(*name));
	for (const char *const *name = WORDS("vfs_write", "tcp_sendmsg", "__x64_sys_timer_create");
	     *name; name++)
		assert_false(function_is_on_pacer_path(*name));
	assert_true(tracepoint_is_on_pacer_path("timer", "hrtimer_start"));
	assert_true(tracepoint_is_on_pacer_path("sched", "sched_waking"));
	assert_false(tracepoint_is_on_pacer_path("sched", "sched_process_exec"));
	assert_false(tracepoint_is_on_pacer_path("vmscan", "mm_vmscan_direct_reclaim_begin"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_return_is_planned_in_the_function_and_in_its_callers),
		TEST(code_that_is_not_called_has_no_return),
		TEST(code_past_a_limit_is_left_to_its_callers),
		TEST(a_library_that_can_be_run_is_still_a_library),
		TEST(too_many_places_are_refused_with_the_limit),
		TEST(go_is_followed_by_goroutine),
		TEST(overloads_are_listed_or_chosen),
		TEST(imports_resolve_to_the_implementation),
		TEST(postgres_probes_have_semaphores),
		TEST(values_that_a_place_lacks_are_refused),
		TEST(absent_and_damaged_files),
		TEST(enormous_sections_are_not_read),
		TEST(a_table_past_its_limit_is_not_read),
		TEST(a_file_without_section_headers_says_so),
		TEST(tracepoint_fields_come_from_the_format),
		TEST(the_pacers_own_path_is_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
