#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "daemon/config.h"

#define RULE "[rule a]\nall = yes\nduring = reclaim\n"
#define CONDITION "tp:sched:sched_waking if comm == \"a ; b # c\""

static const char clean[] = "[daemon]\n"
			    "output = /var/my captures\n"
			    "rotate = 90s\n"
			    "disk-limit = 1.5GiB\n"
			    "listen = 127.0.0.1:9477\n"
			    "[rule wakes]\n"
			    "cgroup = system.slice/a#b.service\n"
			    "on = " CONDITION "\n"
			    "off = tp:sched:sched_switch\n"
			    "nest = yes\n"
			    "slower-than = 50ms\n";

/* What --check would print; or the error, from its line number on. */
static char *understand_bytes(const char *text, size_t size)
{
	auto_close int file = memfd_create("config", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", file);
	auto_with(config_free) struct config config = {};
	struct error error;
	char *printed;

	assert_int_equal(write(file, text, size), size);
	if (config_load(path, &config, &error)) {
		assert_memory_equal(error.text, path, strlen(path));
		return xstrdup(error.text + strlen(path));
	}

	FILE *out = open_memstream(&printed, &size);

	config_print(&config, out);
	fclose(out);
	return printed;
}

static void expect(const char *text, const char *part)
{
	auto_free char *result = understand_bytes(text, strlen(text));

	if (!strstr(result, part))
		fail_msg("no '%s' in: %s", part, result);
}

static void expect_same_as_clean(const char *text)
{
	auto_free char *wanted = understand_bytes(clean, strlen(clean));
	auto_free char *result = understand_bytes(text, strlen(text));

	assert_string_equal(result, wanted);
}

static void test_a_clean_file(void **state)
{
	(void)state;
	expect(clean, "output      /var/my captures\nrotate      90s\ndisk-limit  1.50 GiB\n"
		      "listen      127.0.0.1:9477\n");
	expect(clean, "--on '" CONDITION "' --off");
	expect(clean, "a#b.service");
}

static void test_defaults_yield_to_settings(void **state)
{
	(void)state;
	expect(RULE, "output      /var/lib/perfgate\nrotate      10min\ndisk-limit  1.00 GiB\n"
		     "listen      no\nserve-labels no\n");
	expect("[daemon]\nServe_Labels = Yes\n", "serve-labels yes\n");
	expect(RULE, "reclaim --name a --bpffs /sys/fs/bpf");
	expect(RULE "budget = 5\n[daemon]\nbpffs = /b\n", "--budget 5 --name a --bpffs /b");
	expect("[daemon]\nlisten = [::1]:80\n", "listen      [::1]:80\n");
	expect("[daemon]\noutput = /srv/bob's # it's big\n", "output      /srv/bob's\n");
	expect("[daemon]\ndisk-limit = 20 mib\n", "20.0 MiB");
	expect("[daemon]\ndisk-limit = 1GB\n", "954 MiB");
}

static void test_files_as_people_save_them(void **state)
{
	(void)state;
	expect_same_as_clean("\xef\xbb\xbf[Daemon]\r\n"
			     "OUTPUT=/var/my captures\r\n"
			     "Rotate = 1.5min\r\n"
			     "Disk_Limit = 1536M\r\n"
			     "listen: localhost:9477\r\n"
			     "\r\n"
			     "[RULE wakes]\r\n"
			     "Slower-Than = 50ms\r\n"
			     "cgroup = system.slice/a#b.service\r\n"
			     "on = " CONDITION "\r\n"
			     "off = tp:sched:sched_switch\r\n"
			     "nest");
	expect_same_as_clean("# it's a comment\n"
			     "  [ rule   wakes ]   ; so is this\n"
			     "\tcgroup   =\tsystem.slice/a#b.service  # and \"this\n"
			     "\t\ton = '" CONDITION "' ; pasted from a shell\n"
			     "    ; off = nothing\n"
			     "    off = tp:sched:sched_switch\n"
			     "    nest = true\n"
			     "    slower-than = 50ms   \n"
			     "[daemon]# here too\n"
			     "output\u00a0=\u00a0\"/var/my captures\"\n"
			     "rotate = 90s\n"
			     "disk-limit = 1.5 GiB\n"
			     "listen = 127.0.0.1:9477\n");
	expect_same_as_clean("# caf\xe9\n"
			     "[daemon]\n"
			     "output = “/var/my captures” # from a word processor\n"
			     "rotate = 1m30s\n"
			     "disk-limit = ‘1.5 GiB’\n"
			     "listen\u200b = «127.0.0.1:9477»\n"
			     "[rule “wakes”]\n"
			     "cgroup = “system.slice/a#b.service”\n"
			     "on = “" CONDITION "”\n"
			     "off = ”tp:sched:sched_switch”\n"
			     "nest = “yes”\n"
			     "slower-than = 50\u2009ms\n");
}

static void test_unusual_names_are_kept(void **state)
{
	(void)state;
	expect("[daemon]\noutput = \"/x \"\n", "output      /x \n");
	expect("[daemon]\noutput = « /x »\n", "output      /x\n");
	expect("[daemon]\noutput = /顧客\u3000A\u3000# B\n", "output      /顧客\u3000A\n");
	expect("[daemon]\noutput = /داده\u200cها\n", "output      /داده\u200cها\n");
	expect("[rule a]\nduring = reclaim\ncgroup = \" batch jobs/a~1$ \"\n",
	       "--cgroup 'batch jobs/a~1$'");
}

static void test_long_lines_and_names(void **state)
{
	auto_free char *comment = xasprintf("#%0*d\n%s", CONFIG_MAX_LINE - 1, 0, clean);
	auto_free char *path = xasprintf("/%0*d/end", 3000, 0);
	auto_free char *value = xasprintf("[daemon]\noutput = %s\n", path);
	auto_free char *too_long = xasprintf("[daemon]\n#%0*d\n", CONFIG_MAX_LINE, 0);
	auto_free char *twins =
		xasprintf("[rule %060d]\nall\nmanual\n[rule %060d]\nall\nmanual\n", 1, 2);

	(void)state;
	expect_same_as_clean(comment);
	expect(value, path);
	expect(too_long, ":2: the line is longer than 16384 bytes");
	expect(twins, "00002: --manual");
}

static void test_errors_name_the_line_and_the_remedy(void **state)
{
	static const char *const cases[][2] = {
		{"", ":1: there is no [daemon] or [rule NAME] section"},
		{"output = /x\n", ":1: 'output' is in no section; put [daemon]"},
		{"[daemon]\n\nrotat = 1s\n", ":3: unknown key 'rotat'; did you mean 'rotate'?"},
		{"[daemon]\ncgroup = a\n", ":2: 'cgroup' belongs under [rule NAME]"},
		{"[daemon]\nrotate = 10\n", ":2: rotate: "},
		{"[daemon]\nrotate = 5ms\n", ":2: rotate: '5ms' is too short"},
		{"[daemon]\nrotate = 1s\nRotate = 2s\n", ":3: 'rotate' is set twice"},
		{"[daemon]\noutput =\n", ":2: 'output' needs a value"},
		{"[daemon]\ndisk-limit = 100\n", ":2: disk-limit: '100' is not a size with a unit"},
		{"[daemon]\ndisk-limit = -1GiB\n", ":2: disk-limit: "},
		{"[daemon]\ndisk-limit = 1,5GiB\n", ":2: disk-limit: '1,5GiB' has a decimal comma"},
		{"[daemon]\ndisk-limit = 99999999999TiB\n", ":2: disk-limit: "},
		{"[daemon]\n\ndisk-limit = 10KiB\n", ":3: disk-limit must be at least 512 KiB"},
		{"[daemon]\nlisten = :9477\n", ":2: listen: ':9477' is not an IP address"},
		{"[daemon]\nlisten = 127.0.0.1:65536\n", ":2: listen: "},
		{"[daemon]\nserve-labels = maybe\n", ":2: serve-labels: 'maybe' is not yes or no"},
		{RULE "serve-labels = yes\n", ":4: 'serve-labels' belongs under [daemon]"},
		{"[deamon]\n", ":1: unknown section [deamon]"},
		{"[daemon\n", ":1: a section stands alone"},
		{"[daemon]\r\n\routput = /x\rrotate = 1\r", ":4: rotate: '1' needs a unit"},
		{"[rule]\n", ":1: a rule needs a name"},
		{"[rule ../a]\n", ":1: --name: '../a' is not a name"},
		{"[rule empty]\n" RULE, ":1: rule empty: it has no target"},
		{RULE "[rule b]\nall\nfor = 1s\n", ":4: rule b: "},
		{RULE RULE, ":4: line 1 already has a rule 'a'"},
		{RULE "slower-then = 1s\n",
		 ":4: unknown option 'slower-then'; did you mean 'slower-than'"},
		{RULE "slower-than 1s\n", ":4: 'slower-than 1s' is not a key"},
		{RULE "rotate = 1s\n", ":4: 'rotate' belongs under [daemon]"},
		{RULE "name = b\n", ":4: a rule is named by its section"},
		{RULE "budget = 1\nbudget = 3\n", ":5: 'budget' is set twice"},
		{RULE "data = yes\ndata = no\n", ":5: 'data' is set twice"},
		{"[daemon]\noutput = ~/captures\n", ":2: output: '~/captures' would be taken"},
		{"[daemon]\noutput = $HOME/captures\n", ":2: output: '$HOME/captures' would be"},
		{"[daemon]\noutput = \"/x # y\n", ":2: output: the quote \" has no partner"},
		{"[daemon]\noutput = \x93/x\x94\n", ":2: this line is not UTF-8"},
		{"[rule \"a]\n", ":1: the quote \" has no partner"},
		{RULE "budget = 0\n",
		 ":4: --budget: '0' would allow nothing; for no limit, write none"},
		{RULE "cgroup = a, b\n", ":4: --cgroup: 'a, b' is a list"},
		{RULE "cgroup = 'a\n", ":4: --cgroup: the quote ' has no partner"},
	};
	auto_free char *utf16 = understand_bytes("\xff\xfe[\0d\0", 6);

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(cases[i][0], cases[i][1]);
	assert_non_null(strstr(utf16, "save it as UTF-8"));
}

static void test_the_limit_on_rules(void **state)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	(void)state;
	for (int i = 0; i < CONFIG_MAX_RULES; i++)
		fprintf(out, "[rule r%d]\nall\nmanual\n", i);
	fflush(out);
	expect(text, "rule r255: ");
	fputs(RULE, out);
	fclose(out);
	expect(text, ":769: a daemon runs at most 256 rules");
}

static void test_the_limit_on_size(void **state)
{
	auto_free char *text = xmalloc(CONFIG_MAX_BYTES + 2);

	(void)state;
	memset(text, '\n', CONFIG_MAX_BYTES + 1);
	text[CONFIG_MAX_BYTES + 1] = '\0';
	memcpy(text + CONFIG_MAX_BYTES + 1 - strlen(clean), clean, sizeof(clean));
	expect_same_as_clean(text + 1);
	expect(text, "the file is larger than 1 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_clean_file),
		cmocka_unit_test(test_defaults_yield_to_settings),
		cmocka_unit_test(test_files_as_people_save_them),
		cmocka_unit_test(test_unusual_names_are_kept),
		cmocka_unit_test(test_long_lines_and_names),
		cmocka_unit_test(test_errors_name_the_line_and_the_remedy),
		cmocka_unit_test(test_the_limit_on_rules),
		cmocka_unit_test(test_the_limit_on_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
