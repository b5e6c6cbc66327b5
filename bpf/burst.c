/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The pipeline over a burst, in three passes: the checks that change nothing, the AES of all packets together, and the
 * rest in order. AES done so costs less than a cache's lookup, so the cost does not grow with paths or reservations.
 * From the first genuine guarantee on, sending waits for a fourth pass, while the words that police it are fetched.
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

INLINE enum reason route(env_t *restrict env, const struct config *restrict config, struct lane *restrict lane,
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
	return route_checked(&p);
}

INLINE void finish(env_t *restrict env, const struct config *restrict config, struct job *restrict job,
		   enum reason reason, struct burst_frame *restrict frame)
{
	conclude(env, config, job, reason ?: send_frame(env, config, job));
	frame->data = env->data;
	frame->len = env->len;
	if (likely(job->verdict.action == ACTION_FORWARD))
		frame->device = job->device;
}

INLINE bool awaits_policing(const struct job *job, enum reason reason)
{
	return reason == REASON_NONE && job->verdict.reason == REASON_NONE;
}

/* Takes a genuine guarantee out of scratch, and asks for the words that policing it will need. */
static void set_aside(env_t *env, const struct config *config, struct glwp_scratch *to)
{
	const struct glwp_scratch *work = &env_scratch(env)->glwp;

	__builtin_prefetch(glwp_sighting(env, config, work).cell, 1);
	__builtin_prefetch(env_glwp_word(env, SUSPECT_TAGS_AT + suspect_set(work)));
	for (u32 row = 0; row < SKETCH_ROWS; row++)
		__builtin_prefetch(sketch_cell(env, work, row, 0), 1);
	*to = *work;
}

INLINE void process_burst(const struct native_env *native, struct burst_frame *frames, u32 count, bool wide)
{
	const struct config *config = native->config;
	struct deferred_stamps deferred;
	struct burst_env burst = { .native = *native, .deferred = &deferred };
	env_t *env = &burst.native;
	struct lane lanes[BURST];
	struct glwp_scratch guarantees[BURST];
	struct blocks blocks;
	u32 flyovers = 0, finished = 0;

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
		struct job *job = &lanes[index].job;
		enum reason reason;

		burst.frame = &frames[index];
		take_frame(env, &frames[index]);
		reason = route(env, config, &lanes[index], blocks.hops[index].word[0]);
		if (unlikely(awaits_policing(job, reason)))
			set_aside(env, config, &guarantees[index]);
		else if (likely(finished == index))
			finish(env, config, job, reason, &frames[finished++]);
		lanes[index].reason = reason;
	}
	for (; finished < count; finished++) {
		struct job *job = &lanes[finished].job;

		if (awaits_policing(job, lanes[finished].reason)) {
			env_scratch(env)->glwp = guarantees[finished];
			job->verdict.reason = give_priority(&job->verdict, police_guarantee(env, config, job));
		}
		take_frame(env, &frames[finished]);
		finish(env, config, job, lanes[finished].reason, &frames[finished]);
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
