/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The router's pipeline in XDP, with the tap round it. While that is off, it costs three branches not taken. */
#pragma once

#include "pipeline.h"
#include "tap/capture.h"
#include "tap/sample.h"

_Static_assert((int)REASON_COUNT <= TAP_REASONS, "a capture's filter has no bit for this reason");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SAMPLE_QUEUE_BYTES);
} tap_samples SEC(".maps");

GLOBAL int report_to_tap(const struct job *job)
{
	u32 period = tap.sample_period;

	if (!job)
		return 0;
	if (tap.capture) {
		const struct verdict *verdict = &job->verdict;
		struct outcome outcome = { verdict->action, verdict->reason,	verdict->from,
					   verdict->to,	    verdict->scmp_type, verdict->scmp_code };

		capture_arrival(&outcome);
	}
	if (is_sampled(job->now, period) && !tap_has_lapsed(job->now) && used_flyover(job)) {
		struct sample sample = sample_of(job, period);

		tap_output(&tap_samples, TAP_SAMPLES, &sample, sizeof(sample));
	}
	return 0;
}

INLINE void process_tapped_frame(env_t *env, const struct config *config, struct job *job)
{
	if (unlikely(tap.capture))
		keep_arrival(env);
	process_frame(env, config, job);
	if (unlikely(tap.capture || is_sampled(job->now, tap.sample_period)))
		report_to_tap(job);
}
