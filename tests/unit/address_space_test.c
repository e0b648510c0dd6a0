/* Feeds records about made-up processes, which map copies of this program, and asks for names. */
#include "named_stack.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "elf/file.h"
#include "elf_damage.h"
#include "elf/identity.h"
#include "symbol/names/jit.h"

/* No real pid is this high. */
enum {
	PARENT = 10000000,
	CHILD
};
#define BASE 0x10000000ULL
#define LENGTH 0x8000000ULL

static struct symbolizer *symbolizer;
static char folder[32];
static uint64_t epoch;	/* the tests' times count from here */
static uint64_t offset; /* of landmark() in the file */

static NOT_INLINED int landmark(void)
{
	return getpid();
}

static int find_landmark(struct dl_phdr_info *program, size_t size, void *unused)
{
	const uint64_t address = (uintptr_t)landmark - program->dlpi_addr;

	(void)size, (void)unused;
	for (const Elf64_Phdr *segment = program->dlpi_phdr;
	     segment < program->dlpi_phdr + program->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			offset = address - segment->p_vaddr + segment->p_offset;
	return 1;
}

static const char *path_of(const char *name)
{
	static char path[64];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

static void copy(const char *from, const char *name)
{
	auto_close int source = open(from, O_RDONLY);
	auto_close int target = open(path_of(name), O_WRONLY | O_CREAT | O_TRUNC, 0700);

	assert_true(sendfile(target, source, NULL, 1 << 30) > 0);
}

/* Waits until the file's times, which come from a coarse clock, are clearly in the past. */
static void settle(const char *name)
{
	auto_close int fd = open(path_of(name), O_RDONLY);

	while (file_settled_at(fd) + NS_PER_MS > now_ns())
		usleep(1000);
}

static struct tracking mapping_of(uint32_t pid, uint64_t time, const char *name)
{
	struct tracking record = {
		TRACKING_MMAP,	    epoch + time,	  pid, pid, .start = BASE, .length = LENGTH,
		.executable = true, .name = path_of(name)};
	struct stat status;

	assert_int_equal(stat(path_of(name), &status), 0);
	record.device = status.st_dev;
	record.inode = status.st_ino;
	return record;
}

static void map(uint32_t pid, uint64_t time, const char *name)
{
	const struct tracking record = mapping_of(pid, time, name);

	symbolizer_track(symbolizer, &record);
}

static void track(enum tracking_kind kind, uint32_t pid, uint64_t time)
{
	symbolizer_track(symbolizer,
			 &(struct tracking){kind, epoch + time, pid, pid, PARENT, .name = NULL});
}

static struct stack *stack_at(uint32_t pid, uint64_t time, uint64_t address)
{
	const struct raw_stack raw = {pid, epoch + time, .user = &address, .user_count = 1};

	return symbolizer_stack(symbolizer, &raw);
}

/* "FILE:FUNCTION" */
static const char *name_at(uint32_t pid, uint64_t time, uint64_t address)
{
	static char name[256];
	struct stack *stack = stack_at(pid, time, address);
	const struct location *location = stack->locations[0];

	snprintf(name, sizeof(name), "%s:%s", basename(location->module->path),
		 location->frames[location->frame_count - 1].function);
	stack_release(stack);
	return name;
}

#define assert_named(pid, time, name) assert_string_equal(name_at(pid, time, BASE + offset), name)
#define UNKNOWN "[unknown]:[unknown]"

static void names_follow_fork_exec_and_overlays(void **state)
{
	(void)state;
	map(PARENT, 10, "one");
	track(TRACKING_FORK, CHILD, 20);
	map(PARENT, 30, "two");
	track(TRACKING_EXEC, CHILD, 40);
	map(CHILD, 50, "two");
	track(TRACKING_EXIT, CHILD, 60);
	map(PARENT, 70, "one");
	track(TRACKING_FORK, CHILD, 80);

	/* Twice, because the second answers come from the cache. */
	for (int round = 0; round < 2; round++) {
		assert_named(PARENT, 9, UNKNOWN);
		assert_named(PARENT, 29, "one:landmark");
		assert_named(PARENT, 30, "two:landmark");
		assert_named(PARENT, 75, "one:landmark");
		assert_named(CHILD, 35, "one:landmark");
		assert_named(CHILD, 45, UNKNOWN);
		assert_named(CHILD, 55, "two:landmark");
		assert_named(CHILD, 85, "one:landmark");
	}
}

static void a_scan_stands_for_the_past_until_records_say_otherwise(void **state)
{
	const uint32_t pid = getpid();
	const uint64_t address = (uintptr_t)landmark;

	(void)state;
	symbolizer_scan(symbolizer, pid);
	assert_holds(name_at(pid, 10, address), ":landmark");
	track(TRACKING_EXEC, pid, 20);
	assert_string_equal(name_at(pid, 10, address), UNKNOWN);
	assert_holds(name_at(pid, 30, address), ":landmark");
}

static void maps_are_read_again_after_a_loss(void **state)
{
	const uint32_t pid = getpid();
	const uint64_t address = (uintptr_t)landmark;
	struct tracking stale = mapping_of(pid, 20, "one");

	(void)state;
	stale.start = address - offset;
	track(TRACKING_EXEC, pid, 10);
	symbolizer_track(symbolizer, &stale);
	assert_string_equal(name_at(pid, 50, address), "one:landmark");
	track(TRACKING_LOST, 0, 40);
	assert_string_equal(name_at(pid, 30, address), UNKNOWN);
	assert_string_equal(name_at(pid, 50, address), "address_space_test:landmark");
}

static void *outlive_the_first_thread(void *unused)
{
	pause();
	return unused;
}

static void a_process_lives_until_its_last_thread_has_gone(void **state)
{
	const pid_t pid = fork();
	pthread_t thread;

	(void)state;
	if (!pid) {
		pthread_create(&thread, NULL, outlive_the_first_thread, NULL);
		pthread_exit(NULL);
	}

	auto_free char *exe = xasprintf("/proc/%d/exe", pid);

	while (!access(exe, F_OK))
		sched_yield();
	symbolizer_scan(symbolizer, pid);
	track(TRACKING_EXIT, pid, 10);
	for (int second = 0; second < 3; second++)
		symbolizer_forget_before(symbolizer, now_ns());
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_holds(name_at(pid, now_ns() - epoch, (uintptr_t)landmark), ":landmark");

	track(TRACKING_EXIT, pid, now_ns() - epoch);
	for (int second = 0; second < 3; second++)
		symbolizer_forget_before(symbolizer, now_ns());
	assert_string_equal(name_at(pid, now_ns() - epoch, (uintptr_t)landmark), UNKNOWN);
}

static void a_deleted_file_keeps_its_names(void **state)
{
	(void)state;
	map(PARENT, 10, "one");
	unlink(path_of("one"));
	assert_named(PARENT, 20, "one:landmark");
}

static void start_anew(void)
{
	symbolizer_free(symbolizer);
	symbolizer = symbolizer_new(false);
	copy("/proc/self/exe", "one");
	settle("one");
	epoch = now_ns() - NS_PER_US;
}

/* Makes "one" another build, in which landmark() is called impostor(), and keeps its times. */
static void overwrite_in_place(void)
{
	static const char impostor[] = "impostor";
	auto_close int fd = open(path_of("one"), O_RDWR);
	struct stat status;

	assert_int_equal(fstat(fd, &status), 0);

	char *file = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	auto_elf Elf *elf = elf_file_open(fd);
	GElf_Shdr header;

	assert_non_null(elf_file_section(elf, ".note.gnu.build-id", &header));
	file[header.sh_offset + header.sh_size - 1]++;
	for (char *at = file; (at = memmem(at, file + status.st_size - at, "landmark", 8));)
		memcpy(at, impostor, sizeof(impostor) - 1);
	munmap(file, status.st_size);
	assert_int_equal(futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim}), 0);
}

static void a_changed_file_gives_offsets(void **state)
{
	auto_free char *expected = xasprintf("one:one+0x%lx", offset);

	(void)state;
	for (int variant = 0; variant < 4; variant++) {
		const bool held = variant & 1;
		const bool truncated = variant & 2;

		start_anew();

		const struct tracking record = mapping_of(PARENT, 10, "one");

		if (held)
			symbolizer_track(symbolizer, &record);
		if (truncated)
			assert_int_equal(truncate(path_of("one"), 100), 0);
		else
			overwrite_in_place();
		if (!held)
			symbolizer_track(symbolizer, &record);
		assert_named(PARENT, 20, expected);
	}
}

static void each_process_gets_what_the_file_held_in_its_time(void **state)
{
	(void)state;
	map(PARENT, 10, "one");
	assert_named(PARENT, 20, "one:landmark");
	overwrite_in_place();
	settle("one");

	const uint64_t later = now_ns() - epoch;

	/* The record of an earlier one comes late. */
	map(CHILD, 30, "one");
	map(CHILD + 1, later, "one");
	assert_named(PARENT, 40, "one:landmark");
	assert_holds(name_at(CHILD, 40, BASE + offset), "one:one+0x");
	assert_named(CHILD + 1, later + 10, "one:impostor");
}

static void a_change_of_mode_costs_only_the_names_before_it(void **state)
{
	(void)state;
	assert_int_equal(chmod(path_of("one"), 0500), 0);
	map(PARENT, 10, "one");
	assert_named(PARENT, now_ns() - epoch, "one:landmark");
	assert_holds(name_at(PARENT, 20, BASE + offset), "one:one+0x");
}

/* The bytes that it takes to name a new address, after CALLS of tidying up until SECONDS from now.
 */
static uint64_t bytes_to_name_after(int calls, uint64_t seconds, uint64_t address)
{
	for (int i = 0; i < calls; i++)
		symbolizer_forget_before(symbolizer, now_ns() + seconds * NS_PER_S);

	const uint64_t before = bytes_read();

	assert_holds(name_at(getpid(), now_ns() - epoch, address), ":landmark");
	return bytes_read() - before;
}

static void symbols_age_by_time_and_not_by_calls(void **state)
{
	const uint64_t first = bytes_to_name_after(0, 0, (uintptr_t)landmark);

	(void)state;
	assert_true(bytes_to_name_after(1000, 0, (uintptr_t)landmark + 1) < first / 10);
	assert_true(bytes_to_name_after(1, 130, (uintptr_t)landmark + 2) > first / 2);
}

static void another_file_at_the_path_is_not_used(void **state)
{
	struct tracking record = mapping_of(PARENT, 10, "one");

	(void)state;
	record.inode++;
	symbolizer_track(symbolizer, &record);
	assert_holds(name_at(PARENT, 20, BASE + offset), "one:one+0x");

	record = mapping_of(CHILD, 10, "two");
	unlink(path_of("two"));
	assert_int_equal(mkfifo(path_of("two"), 0600), 0);
	symbolizer_track(symbolizer, &record);
	assert_holds(name_at(CHILD, 20, BASE + offset), "two:two+0x");
}

/* Under AddressSanitizer, this also shows that nothing reads past the table. */
static void strings_without_an_end_spoil_only_the_source(void **state)
{
	auto_close int fd = open(path_of("one"), O_RDWR);
	auto_elf Elf *elf = elf_file_open(fd);
	GElf_Shdr header;

	(void)state;
	if (!elf_file_section(elf, ".debug_line_str", &header))
		skip();

	auto_free char *filler = memset(xmalloc(header.sh_size), 'x', header.sh_size);

	assert_int_equal(pwrite(fd, filler, header.sh_size, header.sh_offset), header.sh_size);
	map(PARENT, 10, "one");
	assert_named(PARENT, now_ns() - epoch, "one:landmark");
}

static void tables_past_their_limits_are_not_used(void **state)
{
	auto_close int fd = open(path_of("one"), O_RDWR);

	(void)state;
	resize_section(fd, ".debug_info", 600 << 20);
	resize_section(fd, ".strtab", 300 << 20);

	const uint64_t before = bytes_read();

	map(PARENT, 10, "one");
	assert_holds(name_at(PARENT, now_ns() - epoch, BASE + offset), "one:one+0x");
	assert_in_range(bytes_read() - before, 0, 100 << 20);
}

/* The dynamic linker is the judge of which bytes an export covers. */
static void the_vdsos_exports_name_only_their_own_bytes(void **state)
{
	const uint64_t vdso = getauxval(AT_SYSINFO_EHDR);
	size_t named = 0;
	Dl_info export;

	(void)state;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	for (uint64_t at = vdso + 1; dladdr((void *)at, &export) && at < vdso + 8192; at++) {
		const char *name = name_at(getpid(), now_ns() - epoch, at);

		if (export.dli_sname)
			assert_lacks(name, "+0x");
		else
			assert_holds(name, "[vdso]:[vdso]+0x");
		named += export.dli_sname != NULL;
	}
	assert_true(named);
}

static size_t open_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void files_beyond_the_descriptor_budget_are_still_named(void **state)
{
	const size_t before = open_descriptors();
	auto_free char *original = xstrdup(path_of("one"));
	struct rlimit usual;
	char name[16];

	(void)state;
	getrlimit(RLIMIT_NOFILE, &usual);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max});
	for (int i = 0; i < 100; i++) {
		snprintf(name, sizeof(name), "link%d", i);
		assert_int_equal(link(original, path_of(name)), 0);
		map(CHILD + i, 10, name);
	}
	assert_int_equal(open_descriptors(), before + 16);
	assert_named(CHILD + 99, now_ns() - epoch, "link99:landmark");
	setrlimit(RLIMIT_NOFILE, &usual);
}

static void short_processes_leave_nothing_behind(void **state)
{
	const size_t descriptors = open_descriptors();
	struct tracking record = mapping_of(0, 0, "one");
	size_t early_bytes = 0;

	(void)state;
	for (uint32_t i = 1; i <= 50000; i++) {
		const uint64_t time = now_ns() - epoch;

		record.pid = record.tid = CHILD + i;
		record.time = epoch + time + 2;
		track(TRACKING_FORK, record.pid, time);
		track(TRACKING_EXEC, record.pid, time + 1);
		symbolizer_track(symbolizer, &record);
		track(TRACKING_EXIT, record.pid, time + 4);
		assert_named(record.pid, time + 3, "one:landmark");
		if (i % 500 == 0)
			symbolizer_forget_before(symbolizer, now_ns());
		if (i == 5000)
			early_bytes = mallinfo2().uordblks;
	}
	assert_in_range(mallinfo2().uordblks, 0, early_bytes + 100000);
	symbolizer_forget_before(symbolizer, now_ns());
	assert_int_equal(open_descriptors(), descriptors);
}

static void write_jit_map(const char *path, const char *mode, const void *code, const char *name)
{
	auto_fclose FILE *file = fopen(path, mode);

	fprintf(file, "%lx 10 %s\n", (uintptr_t)code, name);
}

static void only_the_end_of_an_enormous_jit_map_is_read(void **state)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	auto_free char *path = xasprintf("/tmp/perf-%d.map", getpid());

	(void)state;
	write_jit_map(path, "w", code, "early");
	assert_int_equal(truncate(path, JIT_MAX_FILE_BYTES + 4096), 0);
	write_jit_map(path, "a", code, "on the line of the hole");
	write_jit_map(path, "a", code + 16, "late");

	const uint64_t time = now_ns() - epoch;
	auto_free char *late = xstrdup(name_at(getpid(), time, (uintptr_t)code + 16));

	unlink(path);
	assert_holds(late, ":late");
	assert_holds(name_at(getpid(), time, (uintptr_t)code), ":[jit]");
	munmap(code, 4096);
}

static void a_jit_map_is_followed_and_outlasts_its_process(void **state)
{
	void *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const pid_t pid = fork();

	(void)state;
	if (!pid)
		_exit(pause());

	auto_free char *path = xasprintf("/tmp/perf-%d.map", pid);
	const char *const steps[][2] = {{"w", "first"},
					{"a", "appended"},
					{"w", "written anew, and longer than it was before"}};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		write_jit_map(path, steps[i][0], code, steps[i][1]);
		assert_holds(name_at(pid, now_ns() - epoch, (uintptr_t)code), steps[i][1]);
	}
	write_jit_map(path, "a", code, "last words");

	const uint64_t time = now_ns() - epoch;

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	unlink(path);
	assert_holds(name_at(pid, time, (uintptr_t)code), "last words");
	munmap(code, 4096);
}

static void names_data_mappings(void **state)
{
	auto_close int fd = open(path_of("one"), O_RDONLY);
	void *file = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
	void *anonymous = mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char *heap = sbrk(8192);
	const struct {
		const void *address;
		const char *name;
	} cases[] = {
		{file, path_of("one")},	 {anonymous, "[anon]"},
		{heap + 4096, "[heap]"}, {__builtin_frame_address(0), "[stack]"},
		{NULL, "[unknown]"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(symbolizer_data_mapping(symbolizer, getpid(), now_ns(),
							    (uintptr_t)cases[i].address),
				    cases[i].name);
	munmap(file, 4096);
	munmap(anonymous, 4096);
}

static int start(void **state)
{
	(void)state;
	snprintf(folder, sizeof(folder), "/tmp/perfgate-test-XXXXXX");
	assert_non_null(mkdtemp(folder));
	copy("/proc/self/exe", "one");
	copy("/proc/self/exe", "two");
	settle("two");
	dl_iterate_phdr(find_landmark, NULL);
	symbolizer = symbolizer_new(true);
	epoch = now_ns() - NS_PER_US;
	return 0;
}

static int stop(void **state)
{
	DIR *directory = opendir(folder);

	(void)state;
	symbolizer_free(symbolizer);
	for (const struct dirent *entry; (entry = readdir(directory));)
		unlinkat(dirfd(directory), entry->d_name, 0);
	closedir(directory);
	return rmdir(folder);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(names_follow_fork_exec_and_overlays),
		TEST(a_scan_stands_for_the_past_until_records_say_otherwise),
		TEST(maps_are_read_again_after_a_loss),
		TEST(a_process_lives_until_its_last_thread_has_gone),
		TEST(a_deleted_file_keeps_its_names),
		TEST(a_changed_file_gives_offsets),
		TEST(each_process_gets_what_the_file_held_in_its_time),
		TEST(a_change_of_mode_costs_only_the_names_before_it),
		TEST(symbols_age_by_time_and_not_by_calls),
		TEST(another_file_at_the_path_is_not_used),
		TEST(strings_without_an_end_spoil_only_the_source),
		TEST(tables_past_their_limits_are_not_used),
		TEST(the_vdsos_exports_name_only_their_own_bytes),
		TEST(files_beyond_the_descriptor_budget_are_still_named),
		TEST(short_processes_leave_nothing_behind),
		TEST(only_the_end_of_an_enormous_jit_map_is_read),
		TEST(a_jit_map_is_followed_and_outlasts_its_process),
		TEST(names_data_mappings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
