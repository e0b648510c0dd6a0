/* copies: functions that gcc splits, specializes or inlines, and two that the linker folds. */
/* Build flags: -fipa-cp-clone -ffunction-sections -fno-ipa-icf -fuse-ld=lld -Wl,--icf=all */
#include "workload.h"

struct queue {
	long pending;
	long total;
};

static volatile long sink;

/* Its callers make the first test themselves, and call flush.part.0 for the rest. */
void flush(struct queue *queue);
void flush(struct queue *queue)
{
	if (!queue->pending)
		return;
	usleep(1);
	log_event("flush", "'pending': %ld", queue->pending);
	for (long i = 0; i < queue->pending; i++)
		log_event("total", "'total': %ld", queue->total += getppid() % 3);
	queue->pending = 0;
}

PROBED static void on_timer(struct queue *queue)
{
	flush(queue);
	sink++;
}

PROBED static void on_close(struct queue *queue)
{
	flush(queue);
	sink--;
}

__attribute__((noinline)) void scale(long times, long factor);
void scale(long times, long factor)
{
	for (long i = 0; i < times; i++)
		sink += factor == 3 ? i / factor : factor == 7 ? i % factor : i * sink / factor;
}

__attribute__((noinline)) void on_read(long size);
__attribute__((noinline)) void on_write(long size);

void on_read(long size)
{
	sink += size;
}

void on_write(long size)
{
	sink += size;
}

void tally(void);
void tally(void)
{
	sink++;
}

PROBED static void run(void)
{
	void (*volatile const flush_by_pointer)(struct queue *) = flush;
	void (*volatile const scale_by_pointer)(long, long) = scale;
	struct queue queue = {};

	for (int i = 0; i < 10; i++) {
		queue.pending = 1;
		on_timer(&queue);
		queue.pending = 2;
		on_close(&queue);
		queue.pending = 3;
		flush_by_pointer(&queue);
		scale(sink & 7, 3);
		scale(sink & 7, 7);
		scale_by_pointer(2, 5);
		on_write(sink & 1);
	}
	on_read(sink & 1);
	tally();
}

int main(void)
{
	wait_for_go();
	run();
	return 0;
}
