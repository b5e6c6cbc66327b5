/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Flyovers: their keys and MACs, their place in the path, and whether they earn priority. */
#pragma once

#include "hop.h"
#include "police/policer.h"

INLINE u32 reservation_id(const struct flyover *flyover)
{
	return flyover->id_and_bw >> 10;
}

/* NULL if the secret's period is too far away for any reservation of it to be live. */
INLINE const struct aes_key *reservation_secret(const struct config *config, u32 start)
{
	u32 period = config->secret_period ? start / config->secret_period : 0;
	const struct key_set *keys = start < config->activation ? &config->keys[1] : &config->keys[0];
	const struct secret *secret = &keys->secrets[period % SECRET_SLOTS];

	return secret->valid && secret->period == period ? &secret->key : NULL;
}

/* ResIDs are handed out lowest first, so indexing by them spreads better than any hash. */
INLINE struct cached_key *key_cache_slot(env_t *env, u32 id)
{
	struct key_cache_part *part = env_key_cache(env, id / KEY_CACHE_SLOTS % KEY_CACHE_PARTS);

	return part ? &part->slots[id % KEY_CACHE_SLOTS] : NULL;
}

/* Encrypts `block` under the A_K of `terms`: from the cache, or else derived into scratch. */
INLINE bool flyover_mac(struct packet *p, const struct aes_key *secret, struct block terms, struct block *block)
{
	struct flyover *flyover = &p->path->flyover;
	const struct cached_key *cached = key_cache_slot(p->env, reservation_id(flyover));
	struct scratch *scratch;

	if (likely(cached && !((cached->input.word[0] ^ terms.word[0]) | (cached->input.word[1] ^ terms.word[1]) |
			       (cached->generation ^ p->config->generation)))) {
		aes_mac(p->env, &cached->key, block);
		return true;
	}

	COUNT(p, key_misses);
	scratch = env_scratch(p->env);
	if (unlikely(!scratch))
		return false;
	flyover->derived = true;
	scratch->candidate.input = terms;
	scratch->candidate.generation = p->config->generation;
	aes_encrypt(p->env, secret, &terms);
	__builtin_memcpy(&scratch->candidate.key, &terms, sizeof(terms));
	aes_expand_and_mac(p->env, &scratch->candidate.key, block);
	return true;
}

GLOBAL int cache_candidate_key(env_t *env, u32 id)
{
	struct cached_key *slot = key_cache_slot(env, id);
	const struct scratch *scratch = env_scratch(env);

	if (slot && scratch)
		*slot = scratch->candidate;
	return 0;
}

/* The interface by which the packet will leave the AS, in network order; 0 if it ends here. */
INLINE bool find_exit(const struct packet *p, u16 *exit)
{
	struct hop last = p->path->hop;

	if (before_segment_change(p) &&
	    !peek_hop(p, p->path->info_offset + INFO_LEN, hop_offset(p) + FLYOVER_HOP_LEN, &last))
		return false;
	*exit = destination_is_local(p) ? 0 : travel_egress(&last);
	return true;
}

INLINE enum reason judge_times(const struct packet *p, u32 start, u32 duration)
{
	u64 sent = swap32(get32(p->meta_at + 4)) * NS_PER_S + (swap32(get32(p->meta_at + 8)) >> 22) * NS_PER_MS;

	if (unlikely(wall_time(p) <= start * NS_PER_S))
		return REASON_RESERVATION_EARLY;
	if (unlikely(wall_time(p) >= ((u64)start + duration) * NS_PER_S))
		return REASON_RESERVATION_EXPIRED;
	if (unlikely(wall_time(p) - sent + p->config->freshness > 2 * p->config->freshness))
		return REASON_STALE;
	return REASON_RESERVED;
}

/* Judges the flyover's times, and gives what its MAC is made of: `block` under the key that `secret` makes of `terms`.
 */
INLINE enum reason read_flyover(struct packet *p, const struct aes_key **secret, struct block *terms,
				struct block *block)
{
	struct flyover *flyover = &p->path->flyover;
	u32 path_end = p->path->hops_offset + p->path->end * LINE;
	u32 start;
	u16 exit;
	const u8 *meta = p->meta_at;
	u8 *at;

	if (!find_exit(p, &exit) || !header_bytes(p, hop_offset(p) + HOP_LEN, FLYOVER_LINES * LINE, &at))
		return REASON_BAD_PATH;
	start = swap32(get32(meta + 4)) - swap16(get16(at + 4));
	*secret = reservation_secret(p->config, start);
	if (unlikely(!*secret))
		return REASON_UNKNOWN_SECRET;

	flyover->id_and_bw = swap32(get32(at));
	flyover->derived = false;
	/* The MAC does not cover slack after the path, so the reservation would not pay for it. */
	p->marks->standing =
		path_end == p->path->header_len ? judge_times(p, start, swap16(get16(at + 6))) : REASON_PADDED;

	terms->word[0] = p->path->entry | (u64)exit << 16 | (u64)get32(at) << 32;
	terms->word[1] = swap32(start) | (u64)get16(at + 6) << 32;
	block->word[0] = get64(p->scion + DESTINATION_AS_AT);
	block->word[1] =
		swap16((u16)(path_end + payload_len(p))) | (u64)get16(at + 4) << 16 | (u64)get32(meta + 8) << 32;
	return REASON_NONE;
}

/*
 * Computes the flyover MAC and takes it out of the aggregate. The result is the hop MAC only if
 * both were right, so verifying it verifies both.
 */
INLINE enum reason open_flyover(struct packet *p)
{
	struct flyover *flyover = &p->path->flyover;
	const struct aes_key *secret;
	struct block terms, block;

	if (!p->in_burst) {
		STEP(read_flyover(p, &secret, &terms, &block));
		if (unlikely(!flyover_mac(p, secret, terms, &block)))
			return REASON_BAD_PATH;
		flyover->mac = block.word[0] & MAC_MASK;
	}
	p->path->hop.mac ^= flyover->mac;
	return REASON_NONE;
}

/* Where the two low bits of a segment's length lie in the meta header. */
INLINE u32 segment_shift(u32 index)
{
	return (14 - 7 * index) % 32;
}

/*
 * Two routers of an AS each see one of its hop fields at a segment change, and both must verify the
 * flyover. So between them it rides on the second field. `forward` turns
 * [first][reservation][second] into [first][second][reservation], and !forward turns it back.
 * The path points at the second field before and after, and that field ends where it did.
 */
INLINE enum reason move_flyover(struct packet *p, bool forward)
{
	u32 grows = segment_shift(forward ? current_info(p) : current_info(p) - 1);
	u32 shrinks = segment_shift(forward ? current_info(p) - 1 : current_info(p));
	u32 lines[HOP_LINES + FLYOVER_LINES];
	u8 *first;

	if (!header_bytes(p, hop_offset(p) - (forward ? FLYOVER_HOP_LEN : HOP_LEN), HOP_LEN + FLYOVER_HOP_LEN,
			  &first) ||
	    ((p->path->meta >> grows) & MAX_SEGMENT_LINES) > MAX_SEGMENT_LINES - FLYOVER_LINES)
		return REASON_BAD_PATH;

	/* Moving whole lines leaves the checksum as it is. */
#pragma unroll
	for (u64 line = 0; line < HOP_LINES + FLYOVER_LINES; line++)
		lines[(line + (forward ? HOP_LINES : FLYOVER_LINES)) % 5] = get32(first + HOP_LEN + line * LINE);
#pragma unroll
	for (u64 line = 0; line < HOP_LINES + FLYOVER_LINES; line++)
		set32(first + HOP_LEN + line * LINE, lines[line]);

	p->hop_at = first + (forward ? HOP_LEN : FLYOVER_HOP_LEN);
	rewrite16(p, p->hop_at, get16(p->hop_at) ^ HOP_FLYOVER);
	rewrite16(p, first, forward ? get16(first) & ~HOP_FLYOVER : get16(first) | HOP_FLYOVER);

	p->path->position += forward ? -FLYOVER_LINES : FLYOVER_LINES;
	p->path->meta += (u32)(forward ? -FLYOVER_LINES : FLYOVER_LINES) << HUMMINGBIRD_HOP_SHIFT;
	p->path->meta += (FLYOVER_LINES << grows) - (FLYOVER_LINES << shrinks);
	store_meta(p);
	return REASON_NONE;
}

/* The sibling that owns the egress interface verifies the flyover again, so it needs the aggregate. */
INLINE enum reason pass_flyover_to_sibling(struct packet *p)
{
	if (p->marks->changed_segment)
		STEP(move_flyover(p, true));
	store_mac(p, p->path->hop.mac ^ p->path->flyover.mac);
	return REASON_NONE;
}

/*
 * Only the key of a live reservation's genuine packet enters the cache, so nothing else evicts one. This
 * comes last of all: the meters' atomic operations would wait for its stores to reach memory.
 */
INLINE void keep_flyover_key(env_t *env, const struct job *job)
{
	if (job->marks.standing == REASON_RESERVED && unlikely(job->path.flyover.derived))
		cache_candidate_key(env, reservation_id(&job->path.flyover));
}

/* Called once the packet has passed every check: decides its priority. */
INLINE enum reason settle_flyover(struct packet *p)
{
	const struct flyover *flyover = &p->path->flyover;

	if (unlikely(p->marks->standing != REASON_RESERVED))
		return p->marks->standing;
	if (unlikely(!police(p, reservation_id(flyover), flyover->id_and_bw % BANDWIDTH_CODES)))
		return REASON_OVER_RATE;
	p->verdict->priority = true;
	return REASON_RESERVED;
}
