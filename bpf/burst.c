/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The pipeline over a burst, in three passes: the checks that change nothing, the AES of all packets together, and the
 * rest in order. AES done so costs less than a cache's lookup, so the cost does not grow with paths or reservations.
 */
#include "platform/burst.h"

#ifdef __x86_64__
#include "crypto/aes_many.h"
#include "signet/deferred.h"
#endif

#include "pipeline.h"
#include "tap/native.h"

INLINE void take_frame(env_t *env, const struct burst_frame *frame)
{
	env->data = frame->data;
	env->len = frame->len;
	env->device = frame->device;
}

#ifdef __x86_64__
_Static_assert(BURST % AES_GROUP == 0, "the arrays of blocks hold whole groups");

/* What a packet carries from the first pass to the last. */
struct lane {
	struct job job;
	u8 *meta_at;
	u8 *info_at;
	u8 *hop_at;
	enum reason reason;
};

/* Blocks are encrypted in place. Only packets with a flyover have a place among the flyovers. */
struct blocks {
	struct block hops[BURST];
	struct block flyover_keys[BURST];
	struct block flyovers[BURST];
	const struct aes_key *secrets[BURST];
	u8 flyover_lanes[BURST];
	u64 chains[BURST]; /* the bits of the hop MAC's input that the flyover MAC changes */
} __attribute__((aligned(64)));

INLINE enum reason inspect(env_t *restrict env, const struct config *restrict config, struct lane *restrict lane,
			   struct blocks *restrict blocks, u32 index, u32 *restrict flyovers)
{
	struct job *job = &lane->job;
	struct packet p;
	struct hop hop;
	u64 chain;

	begin(job);
	STEP(parse_underlay(env, config, job));
	STEP(open_packet(env, config, job, &p));
	STEP(check_packet(&p));
	lane->meta_at = p.meta_at;
	lane->info_at = p.info_at;
	lane->hop_at = p.hop_at;

	hop = job->path.hop;
	chain = unchains_on_entry(&p) ? 0xffff0000 : 0;
	hop.info ^= hop.mac << 16 & chain;
	blocks->hops[index] = hop_mac_input(&hop);
	if (has_flyover(&p)) {
		u32 at = *flyovers;

		STEP(read_flyover(&p, &blocks->secrets[at], &blocks->flyover_keys[at], &blocks->flyovers[at]));
		__builtin_prefetch(env_policer_cell(env, reservation_id(&job->path.flyover)), 1);
		blocks->flyover_lanes[at] = index;
		blocks->chains[at] = chain;
		*flyovers = at + 1;
	}
	return REASON_NONE;
}

INLINE void compute_macs(const struct config *config, struct lane *lanes, struct blocks *blocks, u32 count,
			 u32 flyovers, bool wide)
{
	for (u32 at = 0; at < flyovers; at++)
		aes_hardware_encrypt(blocks->secrets[at], &blocks->flyover_keys[at]);
	aes_encrypt_each(wide, blocks->flyover_keys, blocks->flyovers, flyovers);
	for (u32 at = 0; at < flyovers; at++) {
		u64 mac = blocks->flyovers[at].word[0] & MAC_MASK;
		u32 index = blocks->flyover_lanes[at];

		lanes[index].job.path.flyover.mac = mac;
		blocks->hops[index].word[0] ^= mac << 16 & blocks->chains[at];
	}
	aes_encrypt_many(wide, &config->keys[0].hop_key, blocks->hops, count);
}

INLINE enum reason forward(env_t *restrict env, const struct config *restrict config, struct lane *restrict lane,
			   u64 hop_mac)
{
	struct job *job = &lane->job;
	struct packet p;

	STEP(lane->reason);
	STEP(open_packet(env, config, job, &p));
	p.meta_at = lane->meta_at;
	p.info_at = lane->info_at;
	p.hop_at = lane->hop_at;
	p.in_burst = true;
	p.hop_mac = hop_mac & MAC_MASK;
	STEP(route_checked(&p));
	return send_frame(env, config, job);
}

INLINE void finish(env_t *restrict env, const struct config *restrict config, struct lane *restrict lane, u64 hop_mac)
{
	conclude(env, config, &lane->job, forward(env, config, lane, hop_mac));
}

INLINE void process_burst(const struct native_env *native, struct burst_frame *frames, u32 count, bool wide)
{
	const struct config *config = native->config;
	struct deferred_stamps deferred;
	struct burst_env burst = { .native = *native, .deferred = &deferred };
	env_t *env = &burst.native;
	struct lane lanes[BURST];
	struct blocks blocks;
	u32 flyovers = 0;

	deferred.count = 0;
	/* Spare places in a group are encrypted too, and ignored. */
	__builtin_memset(&blocks, 0, offsetof(struct blocks, secrets));
	for (u32 index = 0; index < count; index++) {
		__builtin_prefetch(frames[index].data, 1);
		__builtin_prefetch(frames[index].data + 64, 1);
	}
	for (u32 index = 0; index < count; index++) {
		take_frame(env, &frames[index]);
		lanes[index].reason = inspect(env, config, &lanes[index], &blocks, index, &flyovers);
	}
	compute_macs(config, lanes, &blocks, count, flyovers, wide);
	for (u32 index = 0; index < count; index++) {
		struct burst_frame *frame = &frames[index];
		const struct job *job = &lanes[index].job;

		burst.frame = frame;
		take_frame(env, frame);
		finish(env, config, &lanes[index], blocks.hops[index].word[0]);
		frame->data = env->data;
		frame->len = env->len;
		if (likely(job->verdict.action == ACTION_FORWARD))
			frame->device = job->device;
	}
	/* Any sooner, these wide loads would wait for the narrow stores that made each verdict. */
	for (u32 index = 0; index < count; index++)
		frames[index].verdict = lanes[index].job.verdict;
	if (unlikely(is_sampled(native->now, native->sample_period)))
		for (u32 index = 0; index < count; index++)
			keep_sample(native, &lanes[index].job);
	if (unlikely(deferred.count))
		complete_stamps(&burst);
	end_burst(&burst);
}

static NARROW void process_burst_narrow(const struct native_env *env, struct burst_frame *frames, u32 count)
{
	process_burst(env, frames, count, false);
}

static WIDE void process_burst_wide(const struct native_env *env, struct burst_frame *frames, u32 count)
{
	process_burst(env, frames, count, true);
}
#endif

/* Without AES instructions the caches are worth more than the passes. */
static void process_one_by_one(struct native_env *env, struct burst_frame *frames, u32 count)
{
	const struct job *job = &env_scratch(env)->job;

	for (struct burst_frame *frame = frames; frame < frames + count; frame++) {
		take_frame(env, frame);
		fulmar_process_frame(env);
		frame->data = env->data;
		frame->len = env->len;
		frame->verdict = job->verdict;
		if (job->verdict.action == ACTION_FORWARD)
			frame->device = job->device;
	}
}

void fulmar_process_burst(struct native_env *env, struct burst_frame *frames, u32 count)
{
#ifdef __x86_64__
	if (env->hardware_aes) {
		(env->vector_aes ? process_burst_wide : process_burst_narrow)(env, frames, count);
		return;
	}
#endif
	process_one_by_one(env, frames, count);
}
