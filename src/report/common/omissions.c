#include "report/common/omissions.h"

void omissions_free(struct report_omissions *omissions)
{
	vec_for_each(file, &omissions->skipped) {
		free(file->raw_path);
		free(file->reason);
	}
	vec_free(&omissions->skipped);
	string_list_free(&omissions->absent_rules);
	free(omissions->uncovered);
}
