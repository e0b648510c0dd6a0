#include "perf/channel.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "os/limits.h"
#include "base/memory.h"
#include "perf/open.h"
#include "arch/registers.h"

static struct perf_event_attr attr_of(const struct channel_spec *spec)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
		.read_format = PERF_FORMAT_LOST,
		.watermark = 1,
		.wakeup_watermark = spec->size / 4,
	};

	switch (spec->kind) {
	case CHANNEL_STACKS:
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr.exclude_callchain_kernel = spec->no_kernel_chain;
		attr.exclude_callchain_user = spec->no_user_chain;
		/* Where a call pushes nothing, a leaf's caller is only in a register. */
		if (spec->stack_bytes || !CALL_PUSHED_BYTES) {
			attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
			attr.sample_regs_user = sampled_registers();
			attr.sample_stack_user = spec->stack_bytes;
		}
		break;
	case CHANNEL_TRACKING:
		/* No build ids: some kernels then flag every reader's records as holding one. */
		attr.sample_id_all = attr.mmap = attr.mmap2 = 1;
		attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
		attr.mmap_data = spec->data_mappings;
		break;
	case CHANNEL_SIGNAL:
		attr.sample_type = PERF_SAMPLE_RAW;
		attr.watermark = 0;
		attr.wakeup_events = 1;
		break;
	case CHANNEL_NOTES:
		break;
	}
	return attr;
}

int channel_open(const struct channel_spec *spec, int cpu, struct channel *channel,
		 struct error *error)
{
	*channel = (struct channel){.kind = spec->kind, .cpu = cpu};
	channel->fd = perf_open(attr_of(spec), perf_on_cpu(cpu, -1), "a ring's event", error);
	if (channel->fd < 0)
		return channel->fd;

	const int status =
		ring_map(&channel->ring, channel->fd, spec->size, spec->kind != CHANNEL_SIGNAL);

	if (status == -EPERM || status == -ENOMEM)
		return error_set(error, -ENOBUFS,
				 "the limit on locked memory is too low for even the smallest "
				 "rings; raise it with 'ulimit -l', or grant CAP_IPC_LOCK");
	return status ? error_with_remedy(error, status, "cannot map a ring") : 0;
}

int channel_open_sharer(const struct channel_spec *spec, const struct channel *channel,
			struct error *error)
{
	auto_close int fd =
		perf_open(attr_of(spec), perf_on_cpu(channel->cpu, -1), "a ring's event", error);

	if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, channel->fd))
		return error_errno(error, "cannot share a ring");
	return take_fd(&fd);
}

void channel_close(struct channel *channel)
{
	ring_unmap(&channel->ring);
	cleanup_fd(&channel->fd);
	channel->fd = -1;
}

uint64_t channel_lost(const struct channel *channel)
{
	struct {
		uint64_t value, lost;
	} counts;

	return read(channel->fd, &counts, sizeof(counts)) == sizeof(counts) ? counts.lost : 0;
}
