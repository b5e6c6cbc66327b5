/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Algorithm 2 of the GLWP paper. Nothing here changes where a packet goes: one that fails a step is best effort. */
#pragma once

#include "glwp/key.h"
#include "glwp/monitor.h"
#include "police/duplicates.h"
#include "police/policer.h"

enum glwp_option {
	GLWP_CLAIM_AT = 8,
	GLWP_AUTHENTICATORS_AT = 32,
	GLWP_AUTHENTICATOR_LEN = 6,
	GLWP_TYPE = 254,
	GLWP_MAGIC = 0x474c5731, /* GLW1 */
};

#define GLWP_FRESHNESS (2 * NS_PER_S)
#define SOURCE_BURST   (50 * NS_PER_MS)
#define PAIR_BURST     (100 * NS_PER_MS << TICK_BITS)
#define PAIR_CROWD     (64 * 1600) /* bytes: a full packet from each of so many sources at once */

/* A platform that sets this gets no reason for a genuine packet, and calls police_guarantee itself. */
#ifndef POLICES_LATER
#define POLICES_LATER false
#endif

_Static_assert((int)GLWP_SECONDS == (int)DUPLICATE_SECONDS && LINK_SLOTS == 256, "glwp/tables.h counts on these");

/* Points `at` to `size` bytes of the packet, which lie in the frame's first buffer if they are headers. */
INLINE bool packet_bytes(env_t *env, const struct job *job, u32 offset, u32 size, const u8 **at)
{
	u64 start = job->offset + offset;

	OPAQUE(start);
	if (unlikely(start > MAX_UNDERLAY_LEN + 2 * MAX_HEADER_LEN))
		return false;
	*at = frame_start(env) + start;
	OPAQUE(*at);
	return likely(*at + size <= frame_end(env));
}

/* This AS's position on the path, in a packet that is ready to go on. */
INLINE u32 as_position(const struct config *config, const struct job *job)
{
	u32 hop = (job->path.meta >> STANDARD_HOP_SHIFT) & 0x3f;

	hop -= config->links[job->verdict.to].kind == LINK_EXTERNAL;
	return job->path.hop.info & INFO_PEER ? hop : hop - (job->path.meta >> CURRENT_INFO_SHIFT);
}

/* The option's type is one for experiments, so without the magic it is somebody else's. */
INLINE enum reason read_claim(env_t *env, const struct config *config, const struct job *job, struct glwp_scratch *work)
{
	u32 position = as_position(config, job), len;
	const u8 *scion, *option, *authenticator;

	if (!packet_bytes(env, job, job->path.header_len, GLWP_CLAIM_AT, &option) || !option[1] ||
	    option[2] != GLWP_TYPE || get32(option + 4) != swap32(GLWP_MAGIC))
		return REASON_BEST_EFFORT;
	len = LINE + option[3];
	if (len > (option[1] + 1U) * LINE || position >= MAX_STANDARD_HOPS ||
	    GLWP_AUTHENTICATORS_AT + (position + 1) * GLWP_AUTHENTICATOR_LEN > len ||
	    !packet_bytes(env, job, 0, HOSTS_AT, &scion) || scion[PATH_TYPE_AT] != PATH_STANDARD ||
	    !packet_bytes(env, job, job->path.header_len, GLWP_AUTHENTICATORS_AT, &option) ||
	    !packet_bytes(env, job, job->path.header_len + GLWP_AUTHENTICATORS_AT + position * GLWP_AUTHENTICATOR_LEN,
			  GLWP_AUTHENTICATOR_LEN, &authenticator))
		return REASON_GLWP_MALFORMED;

	work->claim =
		(struct guarantee_claim){ get64(option + GLWP_CLAIM_AT), get32(option + GLWP_CLAIM_AT + 8),
					  get32(option + GLWP_CLAIM_AT + 12), get64(option + GLWP_CLAIM_AT + 16) };
	work->authenticator = get32(authenticator) | (u64)get16(authenticator + 4) << 32;
	work->candidate.input[0] = (struct block){ { get64(scion + SOURCE_AS_AT), work->claim.id } };
	work->candidate.input[1] = (struct block){ { get64(option + GLWP_CLAIM_AT + 8),
						     job->path.entry | (u64)swap16(job->verdict.egress) << 16 } };
	work->candidate.generation = config->generation;
	return likely(work->claim.kbps) ? REASON_NONE : REASON_GLWP_MALFORMED;
}

INLINE enum reason judge_claim(const struct job *job, struct glwp_scratch *work, u64 wall)
{
	u64 time = swap64(work->claim.time);

	if (unlikely(wall - time + GLWP_FRESHNESS > 2 * GLWP_FRESHNESS))
		return REASON_GLWP_STALE;
	if (unlikely(wall >= swap32(work->claim.expiry) * NS_PER_S))
		return REASON_GLWP_EXPIRED;
	work->second = time / NS_PER_S;
	work->cost = (job->verdict.len + POLICED_OVERHEAD) * 8000000ULL / swap32(work->claim.kbps);
	return REASON_NONE;
}

/* The ten bytes of the authenticator's block that no packet shows pick its word and its bits. */
INLINE struct sighting glwp_sighting(env_t *env, const struct config *config, const struct glwp_scratch *work)
{
	u32 hash = work->block.word[0] >> 48 | work->block.word[1] >> 48 << 16;
	u32 index = FILTER_AT + duplicate_index(work->second, hash, config->glwp.filter_mask);

	return (struct sighting){ env_glwp_word(env, index), duplicate_mark(work->second, work->block.word[1]) };
}

/*
 * Holds all guarantees from one link to another to the matrix, so that a cheat who goes unnoticed takes nothing sold. A
 * cheat's first second passes the monitor, and so does a second's budget in one burst. So a flow that runs ahead leaves
 * room for those that do not, each of which may bring one packet of up to a second of its rate.
 */
INLINE bool admit_to_pair(env_t *env, const struct job *job, bool is_ahead)
{
	u32 index = PAIRS_AT + (job->verdict.from * LINK_SLOTS + job->verdict.to) * PAIR_WORDS;
	u64 *meter = env_glwp_word(env, index), *byte_cost = env_glwp_word(env, index + 1), crowd;

	if (unlikely(!meter || !byte_cost || !*byte_cost))
		return false;
	crowd = bytes_cost(PAIR_CROWD, *byte_cost);
	if (crowd > NS_PER_S << TICK_BITS)
		crowd = NS_PER_S << TICK_BITS;
	return meter_admit(meter, job->now, bytes_cost(job->verdict.len + POLICED_OVERHEAD, *byte_cost),
			   is_ahead ? PAIR_BURST / 2 : PAIR_BURST + crowd);
}

/*
 * For a genuine packet. Only what the filter has recorded is counted, so no copy frames its source. What is demoted for
 * overuse is not recorded, so a source fills the filter no faster than its keys allow.
 */
GLOBAL __attribute__((noinline)) int police_guarantee(env_t *env, const struct config *config, const struct job *job)
{
	const struct scratch *scratch = env_scratch(env);
	const struct glwp_scratch *work;
	enum reason reason = REASON_NONE;
	struct sighting sighting;
	int place;
	u64 estimate;

	if (!config || !job || !scratch)
		return REASON_GLWP_BUSY;
	work = &scratch->glwp;
	sighting = glwp_sighting(env, config, work);
	touch_sketch(env, work);
	place = find_suspect(env, work);
	if (unlikely(!sighting.cell || is_duplicate(sighting)))
		return REASON_GLWP_DUPLICATE;
	if (unlikely(place >= 0))
		reason = judge_suspect(env, place, job->now + config->wall_offset);
	/* Another CPU may have counted the original of this packet meanwhile. */
	if (unlikely(reason == REASON_GLWP_OVERUSE) && !is_duplicate(sighting))
		strike(env, place);
	STEP(reason);
	if (unlikely(!record_sighting(sighting)))
		return REASON_GLWP_DUPLICATE;
	estimate = add_to_sketch(env, work);
	if (unlikely(place < 0 && estimate > NS_PER_S && estimate != CONTENDED))
		place = add_suspect(env);
	if (unlikely(estimate == CONTENDED) || (unlikely(place >= 0) && !count_suspect(env, place, work)))
		return REASON_GLWP_BUSY;
	if (unlikely(!admit_to_pair(env, job, add_to_pace(env, work, job->now) > SOURCE_BURST)))
		return REASON_GLWP_OVER_PAIR;
	return REASON_GUARANTEED;
}

/* For a routed packet with a hop-by-hop header and no flyover. Gives the reason under which it is forwarded. */
GLOBAL __attribute__((noinline)) int judge_guarantee(env_t *env, const struct config *config, const struct job *job)
{
	struct scratch *scratch = env_scratch(env);

	if (!config || !job || !scratch || !config->glwp.secret_count)
		return REASON_BEST_EFFORT;
	STEP(read_claim(env, config, job, &scratch->glwp));
	STEP(judge_claim(job, &scratch->glwp, job->now + config->wall_offset));
	STEP(verify_authenticator(env, config, job, &scratch->glwp));
	return POLICES_LATER ? REASON_NONE : police_guarantee(env, config, job);
}

INLINE enum reason give_priority(struct verdict *verdict, enum reason reason)
{
	verdict->priority = reason == REASON_GUARANTEED;
	return reason;
}

/* Called once a packet without a flyover has passed every check: decides its priority. */
INLINE enum reason settle_guarantee(struct packet *p)
{
	if (likely(p->scion[NEXT_HEADER_AT] != PROTOCOL_HOP_BY_HOP))
		return REASON_BEST_EFFORT;
	return give_priority(p->verdict, judge_guarantee(p->env, p->config, p->job));
}
