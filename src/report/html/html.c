/* --format html: the page, with the report's data inside it. */
#include <errno.h>
#include <resolv.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/format.h"
#include "report/format.h"
#include "report/html/data.h"

/* A browser reads the data as one string, and Chromium's longest is just under 512 MiB. */
#define MAX_DATA_BYTES (500UL << 20)
#define DATA_MARK "@DATA@"
/* A multiple of 3, so that the pieces of base64 join. */
#define CHUNK_BYTES 12288

/* make/page.mk builds the file, and tells the assembler where it is. */
__asm__(".pushsection .rodata\n"
	"html_page: .incbin \"page.html\"\n"
	".byte 0\n"
	".popsection\n");
extern const char html_page[] __attribute__((visibility("hidden")));

/* The data as it is written, compressed. */
struct packer {
	z_stream zlib;
	uint64_t size; /* before compression */
	uint64_t limit;
	FILE *packed;
};

static bool pack(struct packer *packer, const char *bytes, size_t size, int flush)
{
	unsigned char chunk[CHUNK_BYTES];

	packer->zlib.next_in = (const Bytef *)bytes;
	packer->zlib.avail_in = size;
	do {
		packer->zlib.next_out = chunk;
		packer->zlib.avail_out = sizeof(chunk);
		deflate(&packer->zlib, flush);
		fwrite(chunk, 1, sizeof(chunk) - packer->zlib.avail_out, packer->packed);
	} while (!packer->zlib.avail_out);
	return !ferror(packer->packed);
}

static ssize_t pack_written(void *cookie, const char *bytes, size_t size)
{
	struct packer *packer = cookie;

	packer->size += size;
	return packer->size <= packer->limit && pack(packer, bytes, size, Z_NO_FLUSH)
		       ? (ssize_t)size
		       : 0;
}

/* Returns -ENOSPC, with no message, if PACKER could not take it all. */
static int pack_selections(struct packer *packer, const struct report *report, struct error *error)
{
	auto_fclose FILE *data =
		fopencookie(packer, "w", (cookie_io_functions_t){.write = pack_written});
	int status = data ? 0 : -ENOSPC;

	for (size_t i = 0; !status && i < report->count; i++) {
		fputs(i ? "," : "[", data);
		status = html_data_write(report, i, data, error);
	}
	if (status)
		return status;
	fputs("]", data);
	return !fflush(data) && !ferror(data) && pack(packer, NULL, 0, Z_FINISH) ? 0 : -ENOSPC;
}

static int make_data(const struct report *report, char **packed, size_t *size, struct error *error)
{
	const uint64_t allowed = allowance_limit(&report->allowance);
	struct packer packer = {.limit = allowed < MAX_DATA_BYTES ? allowed : MAX_DATA_BYTES,
				.packed = open_memstream(packed, size)};
	int status = packer.packed && deflateInit(&packer.zlib, Z_BEST_SPEED) == Z_OK
			     ? pack_selections(&packer, report, error)
			     : -ENOSPC;

	deflateEnd(&packer.zlib);
	if (packer.packed && fclose(packer.packed) && !status)
		status = -ENOSPC;
	if (status != -ENOSPC)
		return status;
	if (packer.size > MAX_DATA_BYTES)
		return error_set(
			error, -EFBIG,
			"the page would hold over %s of data, the most that a browser reads: "
			"choose one --rule or a shorter time, or use --format pprof",
			format_bytes(MAX_DATA_BYTES).text);
	if (packer.size > packer.limit)
		return allowance_refuse(&report->allowance, "the page", error);
	return error_set(error, -ENOMEM, "out of memory for the page's data");
}

/* No byte of the result means anything in HTML, whatever a profiled program put in the data. */
static void write_base64(const char *bytes, size_t size, FILE *out)
{
	char text[CHUNK_BYTES / 3 * 4 + 1];

	for (size_t done = 0; done < size; done += CHUNK_BYTES) {
		b64_ntop((const unsigned char *)bytes + done,
			 size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES, text, sizeof(text));
		fputs(text, out);
	}
}

static int html_write(const struct report *report, FILE *out, struct error *error)
{
	const char *mark = strstr(html_page, DATA_MARK);
	auto_free char *packed = NULL;
	size_t size = 0;
	const int status = make_data(report, &packed, &size, error);

	if (status)
		return status;
	fwrite(html_page, 1, (size_t)(mark - html_page), out);
	write_base64(packed, size, out);
	fputs(mark + strlen(DATA_MARK), out);
	return 0;
}

const struct report_format html_format = {
	.name = "html",
	.extensions = ".html .htm ",
	.help = "one offline page, with a flame graph",
	.rules_apart = true,
	.write = html_write,
};
