/* --format html: the page, with the report's data inside it. */
#include <errno.h>
#include <resolv.h>
#include <string.h>
#include <zlib.h>

#include "base/format.h"
#include "report/formats.h"
#include "report/html_data.h"

/* A browser reads the data as one string, and Chromium's longest is just under 512 MiB. */
#define MAX_DATA_BYTES (500UL << 20)
#define DATA_MARK "@DATA@"

/* make/page.mk builds the file, and tells the assembler where it is. */
__asm__(".pushsection .rodata\n"
	"html_page: .incbin \"page.html\"\n"
	".byte 0\n"
	".popsection\n");
extern const char html_page[] __attribute__((visibility("hidden")));

/* No byte of the result means anything in HTML, whatever a profiled program put in the data. */
static void write_base64(const unsigned char *bytes, size_t size, FILE *out)
{
	const size_t space = (size + 2) / 3 * 4 + 1;
	auto_free char *text = xmalloc(space);

	b64_ntop(bytes, size, text, space);
	fputs(text, out);
}

static int make_data(const struct model *model, char **data, size_t *size, struct error *error)
{
	FILE *stream = open_memstream(data, size);

	if (!stream)
		return error_errno(error, "cannot hold the page's data");

	const bool written = html_data_write(model, stream);

	if (fclose(stream) || !written)
		return error_set(error, -ENOMEM, "out of memory for the page's data");
	if (*size > MAX_DATA_BYTES)
		return error_set(error, -EFBIG,
				 "the page would hold %s of data, and a browser reads at most %s: "
				 "report fewer captures, choose a --window, or use --format pprof",
				 format_bytes(*size).text, format_bytes(MAX_DATA_BYTES).text);
	return 0;
}

int html_write(const struct model *model, const struct report_request *request, FILE *out,
	       struct error *error)
{
	auto_free char *data = NULL;
	size_t size = 0;
	int status = make_data(model, &data, &size, error);

	(void)request;
	if (status)
		return status;

	uLongf packed_size = compressBound(size);
	auto_free unsigned char *packed = xmalloc(packed_size);
	const char *mark = strstr(html_page, DATA_MARK);

	if (compress2(packed, &packed_size, (const Bytef *)data, size, Z_BEST_SPEED) != Z_OK)
		return error_set(error, -ENOMEM, "out of memory for the page's data");
	fwrite(html_page, 1, (size_t)(mark - html_page), out);
	write_base64(packed, packed_size, out);
	fputs(mark + strlen(DATA_MARK), out);
	return 0;
}
