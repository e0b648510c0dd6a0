/* The protocol parsers as the kernel runs them, on bytes in protocol_test.c's memory. */
#include "maps.bpf.h"
#include "protocol/feed.h"

struct protocol_state fed_state;
struct protocol_scratch fed_scratch;

SEC("raw_tp")
int run_feed(void *ctx)
{
	return pg_protocol_feed(&fed_state, &fed_scratch);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
