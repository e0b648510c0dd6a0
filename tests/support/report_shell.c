/* Runs `perfgate report` for each line of its input, whose words are the arguments. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"

#define MAX_WORDS 16

int main(void)
{
	char line[1024];

	while (fgets(line, sizeof(line), stdin)) {
		char *words[MAX_WORDS + 1] = {"report"};
		int count = 1;

		while (count < MAX_WORDS && (words[count] = strtok(count > 1 ? NULL : line, " \n")))
			count++;
		optind = 0;
		printf("status %d\n", report_main(count, words));
		fflush(stdout);
	}
	return 0;
}
