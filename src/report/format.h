/* The formats' entry points, as struct report_format describes them. */
#pragma once

#include "report/common/selection.h"

typedef int format_writer(const struct model *model, const struct report_request *request,
			  FILE *out, struct error *error);
typedef int apart_writer(const struct model *models, size_t count,
			 const struct report_request *request, FILE *out, struct error *error);

apart_writer text_write;
format_writer json_write;
format_writer folded_write;
format_writer pprof_write;
format_writer perf_data_write;
apart_writer html_write;
