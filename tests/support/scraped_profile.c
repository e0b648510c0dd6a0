/* scraped_profile CAPTURE OUTPUT [EVENT]: writes the profile that the daemon would serve of it. */
#include "report/pprof/scraped.h"
#include "report/report.h"

int main(int argc, char **argv)
{
	auto_fclose FILE *out = argc > 2 ? fopen(argv[2], "w") : NULL;
	const struct report_request request = {
		.paths = (const char *const *)argv + 1,
		.path_count = 1,
		.format = &scraped_pprof_format,
		.event = out ? argv[3] : NULL,
	};
	struct error error = {"usage: scraped_profile CAPTURE OUTPUT [EVENT]"};

	if (out && !report_write(&request, out, &error))
		return 0;
	fprintf(stderr, "%s\n", error.text);
	return 1;
}
