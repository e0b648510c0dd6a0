/*
 * redeployed: calls serve() once for each line of input. It is built in three ways: plain; SHIFTED,
 * with data where the plain build has its code; and MOVED, with serve() in a library.
 */
#include "elsewhere.h"

#ifndef MOVED
PROBED long serve(long id)
{
	sleep_ns(MS);
	return id;
}
#endif

#ifdef SHIFTED
#define DATA_SIZE 16384
extern const volatile unsigned char data_among_code[DATA_SIZE];
__asm__(".section .text.unlikely; data_among_code: .fill 16384, 1, 0x50; .text");
#endif

static int count_altered_bytes(void)
{
	int altered = 0;

#ifdef SHIFTED
	for (int i = 0; i < DATA_SIZE; i++)
		altered += data_among_code[i] != 0x50;
#endif
	return altered;
}

int main(void)
{
	log_event("ready", "'altered': %d", count_altered_bytes());
	for (long id = 0; getchar() != EOF; id++)
		log_event("served", "'id': %ld", serve(id));
	return 0;
}
