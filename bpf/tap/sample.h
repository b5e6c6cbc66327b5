/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Choosing one in so many of the reservations' packets, with no state and no random numbers. */
#pragma once

#include "job.h"
#include "tap/tables.h"

/* A hash of the time, unlike a countdown, cannot fall into step with flows that take turns. */
INLINE bool is_sampled(u64 now, u32 period)
{
	return period && !(now * 0x9e3779b97f4a7c15 >> 44 & (period - 1));
}

/* Only these reasons come after the MACs, so a forger cannot appear under another's ResID. */
INLINE bool used_flyover(const struct job *job)
{
	return job->marks.standing != REASON_NONE &&
	       (job->verdict.reason <= REASON_PADDED || job->verdict.reason == REASON_LINK_FULL);
}

INLINE struct sample sample_of(const struct job *job, u32 period)
{
	return (struct sample){
		.id_and_bw = job->path.flyover.id_and_bw,
		.weight = period,
		.len = job->verdict.len,
		.egress = job->verdict.egress,
		.from = job->verdict.from,
		.priority = job->verdict.reason == REASON_RESERVED,
	};
}
