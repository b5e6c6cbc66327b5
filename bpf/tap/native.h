/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native build's samples, which wait with the thread's caches until the call returns. Rust does its capturing. */
#pragma once

#include "tap/sample.h"

INLINE void keep_sample(const struct native_env *env, const struct job *job)
{
	struct caches *caches = env->caches;

	if (used_flyover(job) && caches->sample_count < BURST)
		caches->samples[caches->sample_count++] = sample_of(job, env->sample_period);
}
