/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native entry points of the guard. */
#include "piskes/memory.h"

#include "piskes/pipeline.h"
#ifdef __x86_64__
#include "piskes/burst.h"
#endif

enum guard_action fulmar_guard_frame(struct guard_env *env)
{
	return guard_frame(env, env->config, &env->caches->scratch);
}

void fulmar_guard_burst(struct guard_env *env, struct guard_burst_frame *frames, u32 count)
{
	const struct block *macs[GUARD_BURST] = { 0 };
#ifdef __x86_64__
	struct heads heads;

	if (env->caches->scratch.hardware_aes)
		look_over_burst(env, frames, count, &heads, macs);
#endif
	for (u32 index = 0; index < count; index++) {
		env->data = frames[index].data;
		env->len = frames[index].len;
		env->head_mac = macs[index];
		frames[index].action = fulmar_guard_frame(env);
		frames[index].reason = env->caches->scratch.reason;
		frames[index].len = env->len;
	}
	env->head_mac = NULL;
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
