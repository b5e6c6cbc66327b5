/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The record of a stamp, from which the agent makes a receipt. Whoever could keep the queue full could win a challenge
 * against an honest notifier, so its second half is only for genuine requests, in equal shares by source AS.
 */
#pragma once

#include "signet/request.h"

#define RECORD_HEAD_LEN (offsetof(struct scratch, packet) - offsetof(struct scratch, note))

/* ASes with neighbouring numbers never have the same share, and others by a chance that nobody can improve. */
INLINE u32 share_of(const struct config *config, const struct scratch *scratch)
{
	u64 as = swap64(get64(scratch->packet + SOURCE_AS_AT));
	u64 block = (as >> 32) * config->hash_key[0] + (u32)as / RECORD_SHARES * config->hash_key[1];

	return ((block >> (64 - RECORD_SHARE_BITS)) + as) % RECORD_SHARES;
}

INLINE bool push_record(env_t *env, struct scratch *scratch)
{
	scratch->verdict = scratch->job.verdict;
	return env_push_record(env, &scratch->note, RECORD_HEAD_LEN + at_most(scratch->verdict.len, MAX_STAMPED_LEN));
}

/*
 * An AS may hold no more of the second half than is still free. So n that flood get 1/(n + 1) each, and as much is
 * left for the others, without anybody counting them.
 */
INLINE enum witness_outcome queue_in_share(env_t *env, const struct config *config, struct scratch *scratch, u64 used)
{
	u32 share = share_of(config, scratch), charge = RECORD_HEAD_LEN + scratch->job.verdict.len;
	u64 *held = env_record_share(env, share);

	if (!held || used + charge > RECORD_QUEUE_BYTES)
		return WITNESS_QUEUE_FULL;
	if (*(volatile u64 *)held > RECORD_QUEUE_BYTES - used)
		return WITNESS_OVER_SHARE;
	scratch->note.share = share;
	scratch->note.charge = charge;
	__sync_fetch_and_add(held, charge);
	if (push_record(env, scratch))
		return WITNESS_QUEUED;
	__sync_fetch_and_add(held, -(u64)charge);
	return WITNESS_QUEUE_FULL;
}

INLINE enum witness_outcome queue_record(env_t *env, const struct config *config, struct scratch *scratch, u64 now_ms)
{
	u64 used = env_record_bytes(env);
	enum witness_outcome outcome;

	if (likely(used < RECORD_QUEUE_BYTES / 2)) {
		scratch->note.share = scratch->note.charge = 0;
		return push_record(env, scratch) ? WITNESS_QUEUED : WITNESS_QUEUE_FULL;
	}
	outcome = check_request(env, &config->witness, scratch, now_ms);
	return outcome != WITNESS_GO_ON ? outcome : queue_in_share(env, config, scratch, used);
}
