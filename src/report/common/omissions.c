#include "report/common/omissions.h"

void omissions_free(struct report_omissions *omissions)
{
	vec_for_each(file, &omissions->skipped) {
		free(file->raw_path);
		free(file->reason);
	}
	vec_free(&omissions->skipped);
	free(omissions->uncovered);
}
