#include "attach/homes.h"

#include <bpf/bpf.h>

#include "base/atomic.h"
#include "os/limits.h"

static bool has_home(const struct plan *plan, uint64_t key)
{
	vec_for_each(home, &plan->homes)
		if (home->key == key)
			return true;
	return false;
}

int homes_adopt(const struct attach_context *context, const struct plan *plan,
		const struct plan *earlier, struct error *error)
{
	if (!context->variable_count)
		return 0;
	if (earlier)
		vec_for_each(home, &earlier->homes)
			if (!has_home(plan, home->key))
				bpf_map_delete_elem(context->homes_fd, &home->key);
	WRITE_ONCE(*context->variable_count, plan->variables.count);
	vec_for_each(home, &plan->homes) {
		const int status =
			bpf_map_update_elem(context->homes_fd, &home->key, &home->home, BPF_ANY);

		if (status)
			return error_with_remedy(error, status,
						 "cannot tell BPF where a variable is");
	}
	return 0;
}
