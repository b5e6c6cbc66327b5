/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* GLWP's hop keys and authenticators, and the cache that leaves a known guarantee one AES block. */
#pragma once

#include "path.h"

/* AID is a hash, and the expiry tells a renewal from what it renews. */
INLINE u32 guarantee_tag(const struct glwp_scratch *work)
{
	u64 mixed = (work->claim.id ^ work->candidate.input[1].word[0]) * 0x9e3779b97f4a7c15;

	return mixed >> 32;
}

INLINE struct guarantee_cache_part *guarantee_cache_part(env_t *env, const struct config *config, u32 tag)
{
	return env_guarantee_cache(env, tag / GUARANTEE_CACHE_SETS & config->glwp.cache_mask);
}

INLINE bool is_same_guarantee(const struct cached_guarantee *one, const struct cached_guarantee *other)
{
	return !((one->input[0].word[0] ^ other->input[0].word[0]) | (one->input[0].word[1] ^ other->input[0].word[1]) |
		 (one->input[1].word[0] ^ other->input[1].word[0]) | (one->input[1].word[1] ^ other->input[1].word[1]) |
		 (one->generation ^ other->generation));
}

/* The entry for the candidate's input, or NULL. Which way holds it cannot be predicted, so no branch chooses it. */
INLINE const struct cached_guarantee *find_guarantee(env_t *env, const struct config *config,
						     const struct glwp_scratch *work)
{
	u32 tag = guarantee_tag(work), set = tag % GUARANTEE_CACHE_SETS;
	const struct guarantee_cache_part *part = guarantee_cache_part(env, config, tag);
	const struct cached_guarantee *cached;
	u64 way = 0;

	if (unlikely(!part))
		return NULL;
#pragma unroll
	for (u64 other = 1; other < GUARANTEE_CACHE_WAYS; other++) {
		u64 difference = part->tags[set][other] ^ tag;

		OPAQUE(difference);
		way |= ((difference - 1) >> 63) * other;
	}
	OPAQUE(way);
	cached = &part->slots[set][way % GUARANTEE_CACHE_WAYS];
	return likely(is_same_guarantee(cached, &work->candidate)) ? cached : NULL;
}

/* Takes the way with its tag, since no two may share one, or else any. */
INLINE void keep_guarantee(env_t *env, const struct config *config, const struct glwp_scratch *work)
{
	u32 tag = guarantee_tag(work), set = tag % GUARANTEE_CACHE_SETS;
	struct guarantee_cache_part *part = guarantee_cache_part(env, config, tag);
	u64 way = work->block.word[1];

	if (unlikely(!part))
		return;
#pragma unroll
	for (u64 other = 0; other < GUARANTEE_CACHE_WAYS; other++)
		if (!part->tags[set][other])
			way = other;
#pragma unroll
	for (u64 other = 0; other < GUARANTEE_CACHE_WAYS; other++)
		if (part->tags[set][other] == tag)
			way = other;
	OPAQUE(way);
	way %= GUARANTEE_CACHE_WAYS;
	part->tags[set][way] = tag;
	part->slots[set][way] = work->candidate;
}

INLINE void begin_authenticator(struct glwp_scratch *work, u16 len)
{
	work->block = (struct block){ { work->claim.time, swap16(len) } };
}

INLINE bool is_authentic(const struct glwp_scratch *work)
{
	return (work->block.word[0] & MAC_MASK) == work->authenticator;
}

/*
 * Derives the hop key into the candidate, under either secret, and caches it if the packet is genuine. The flow's hash
 * is the first block under the current one, so a source has one allowance for a path however many keys it holds.
 */
GLOBAL __attribute__((noinline)) int derive_guarantee(env_t *env, const struct config *config, u32 len)
{
	struct scratch *scratch = env_scratch(env);
	struct glwp_scratch *work;

	if (!config || !scratch)
		return false;
	work = &scratch->glwp;
#pragma unroll
	for (u32 index = 0; index < 2; index++) {
		if (index >= config->glwp.secret_count)
			break;
		work->block = work->candidate.input[0];
		aes_encrypt(env, &config->glwp.secrets[index], &work->block);
		if (index == 0)
			work->candidate.flow = work->block;
		work->block.word[0] ^= work->candidate.input[1].word[0];
		work->block.word[1] ^= work->candidate.input[1].word[1];
		aes_encrypt(env, &config->glwp.secrets[index], &work->block);
		__builtin_memcpy(&work->candidate.key, &work->block, sizeof(work->block));
		begin_authenticator(work, len);
		aes_expand_and_encrypt(env, &work->candidate.key, &work->block);
		if (is_authentic(work)) {
			keep_guarantee(env, config, work);
			return true;
		}
		FORGET();
	}
	return false;
}

/* Leaves the authenticator's whole block, and the flow's hash in the candidate. */
INLINE enum reason verify_authenticator(env_t *env, const struct config *config, const struct job *job,
					struct glwp_scratch *work)
{
	const struct cached_guarantee *cached = find_guarantee(env, config, work);
	struct link_counters *counters;

	if (likely(cached)) {
		work->candidate.flow = cached->flow;
		begin_authenticator(work, job->verdict.len);
		aes_encrypt(env, &cached->key, &work->block);
		return likely(is_authentic(work)) ? REASON_NONE : REASON_GLWP_FORGED;
	}
	counters = env_counters(env, job->verdict.from);
	if (counters)
		counters->key_misses++;
	return derive_guarantee(env, config, job->verdict.len) ? REASON_NONE : REASON_GLWP_FORGED;
}
