#include "model/stack.h"

#include <stdlib.h>

bool stack_is_collecting(const struct stack *stack)
{
	for (size_t i = 0; stack && i < stack->count; i++)
		for (size_t k = 0; k < stack->locations[i]->frame_count; k++)
			if (stack->locations[i]->frames[k].role == FRAME_COLLECTOR)
				return true;
	return false;
}

void module_release(struct module *module)
{
	if (!module || --module->references)
		return;
	free(module->path);
	free(module->build_id);
	free(module);
}

void location_release(struct location *location)
{
	if (!location || --location->references)
		return;
	for (size_t i = 0; i < location->frame_count; i++) {
		free(location->frames[i].function);
		free(location->frames[i].file);
	}
	module_release(location->module);
	free(location);
}

void stack_release(struct stack *stack)
{
	if (!stack || --stack->references)
		return;
	for (size_t i = 0; i < stack->count; i++)
		location_release(stack->locations[i]);
	free(stack);
}
