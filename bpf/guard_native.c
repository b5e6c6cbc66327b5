/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native entry points of the guard. */
#include "piskes/memory.h"

#include "piskes/pipeline.h"

enum guard_action fulmar_guard_frame(struct guard_env *env)
{
	return guard_frame(env, env->config, &env->caches->scratch);
}

#define REASON_NAME(constant, name, refuses) [GUARD_##constant] = #name,

const char *fulmar_guard_reason_name(u32 reason)
{
	static const char *const names[GUARD_REASON_COUNT] = { GUARD_REASONS(REASON_NAME) };

	return reason < GUARD_REASON_COUNT ? names[reason] : NULL;
}

bool fulmar_guard_reason_refuses(u32 reason)
{
	return reason < GUARD_REASON_COUNT && GUARD_REFUSALS >> reason & 1;
}
