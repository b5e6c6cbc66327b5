/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * GLWP's traffic monitor. A sketch that never undercounts finds suspects, and only their exact count demotes, so an
 * honest source is never blamed. Both go by the second in the packet, so delaying packets frames nobody.
 */
#pragma once

#include "tables.h"

enum monitor_rules {
	MONITOR_TRIES = 4,
	STRIKE_SECONDS = 60, /* within which three seconds of overuse block a flow */
	BLOCK_SECONDS = 60,
	SUSPECT_SECONDS = 4, /* for which one that keeps to its rate keeps its place: as long as a second is fresh */
};

#define CONTENDED (~0ULL)

/* Adds to the lower half of a cell, from zero unless its upper half is `name`. Gives the sum, or CONTENDED. */
INLINE u64 spend(u64 *cell, u32 name, u64 cost)
{
	for (u32 tries = 0; tries < MONITOR_TRIES; tries++) {
		u64 word = *(volatile u64 *)cell, sum = cost + (word >> 32 == name ? (u32)word : 0);

		/* It saturates: a flow that floods must not come round to a clean record. */
		if (unlikely(sum > 0xffffffff))
			sum = 0xffffffff;
		if (likely(__sync_bool_compare_and_swap(cell, word, (u64)name << 32 | sum)))
			return sum;
	}
	return CONTENDED;
}

INLINE u64 *sketch_cell(env_t *env, const struct glwp_scratch *work, u32 row, u32 cell)
{
	u32 column = (work->candidate.flow.word[0] >> 16 * row) % SKETCH_COLUMNS;

	return env_glwp_word(env, SKETCH_AT + (row * SKETCH_COLUMNS + column) * SKETCH_CELLS + cell);
}

/* BPF cannot prefetch. These loads wait for memory together with the filter's, and not each behind a locked operation.
 */
INLINE void touch_sketch(env_t *env, const struct glwp_scratch *work)
{
#pragma unroll
	for (u32 row = 0; row < SKETCH_ROWS; row++) {
		const volatile u64 *cell = sketch_cell(env, work, row, 0);

		if (likely(cell))
			(void)*cell;
	}
}

/* The least of the flow's cells, with this packet in them. It is CONTENDED if any cell missed the packet. */
INLINE u64 add_to_sketch(env_t *env, const struct glwp_scratch *work)
{
	u32 second = (u32)work->second % PACE_CELL;
	u64 least = CONTENDED;

#pragma unroll
	for (u32 row = 0; row < SKETCH_ROWS; row++) {
		u64 *cell = sketch_cell(env, work, row, second);
		u64 sum = likely(cell) ? spend(cell, work->second, work->cost) : CONTENDED;

		if (unlikely(sum == CONTENDED))
			return CONTENDED;
		if (sum < least)
			least = sum;
	}
	return least;
}

/*
 * How far the flow had run ahead of its rate before this packet, by arrival, in ns. It is charged a little less than it
 * sends, so that it recovers from a bunch at its full rate. CPUs that race lose a charge, which blames nobody.
 */
INLINE u64 add_to_pace(env_t *env, const struct glwp_scratch *work, u64 now)
{
	u64 least = NS_PER_S;

#pragma unroll
	for (u32 row = 0; row < SKETCH_ROWS; row++) {
		volatile u64 *due = sketch_cell(env, work, row, PACE_CELL);
		u64 ahead;

		if (unlikely(!due))
			break;
		ahead = *due - now;
		if (ahead > 2 * NS_PER_S)
			ahead = 0;
		if (ahead < least)
			least = ahead;
		ahead += work->cost - work->cost / 32;
		*due = now + (ahead < NS_PER_S ? ahead : NS_PER_S);
	}
	return least;
}

/* The first of the places that the flow may have among the suspects. */
INLINE u32 suspect_set(const struct glwp_scratch *work)
{
	return (work->candidate.flow.word[0] >> 32) % SUSPECT_SETS * SUSPECT_WAYS;
}

INLINE u64 suspect_tag(const struct glwp_scratch *work)
{
	return work->candidate.flow.word[1] | 1;
}

/* Its place, or a negative number. */
INLINE int find_suspect(env_t *env, const struct glwp_scratch *work)
{
#pragma unroll
	for (u32 way = 0; way < SUSPECT_WAYS; way++) {
		const u64 *tag = env_glwp_word(env, SUSPECT_TAGS_AT + suspect_set(work) + way);

		if (likely(tag) && unlikely(*(const volatile u64 *)tag == suspect_tag(work)))
			return (int)(suspect_set(work) + way);
	}
	return -1;
}

/* Gives the flow the place in its set that has been idle for longest. One that is blocked counts as in use until the
 * end. */
GLOBAL __attribute__((noinline)) int add_suspect(env_t *env)
{
	const struct scratch *scratch = env_scratch(env);
	struct suspect *suspect;
	u64 oldest = ~0ULL, *tag;
	u32 place = 0;

	if (!scratch)
		return -1;
#pragma unroll
	for (u32 way = 0; way < SUSPECT_WAYS; way++) {
		suspect = env_suspect(env, suspect_set(&scratch->glwp) + way);
		if (suspect && suspect->seen < oldest) {
			oldest = suspect->seen;
			place = suspect_set(&scratch->glwp) + way;
		}
	}
	suspect = env_suspect(env, place);
	tag = env_glwp_word(env, SUSPECT_TAGS_AT + place);
	if (!suspect || !tag)
		return -1;
	suspect->seen = scratch->glwp.second + SUSPECT_SECONDS;
	suspect->source = scratch->glwp.candidate.input[0].word[0];
	suspect->id = scratch->glwp.claim.id;
	*(volatile u64 *)tag = suspect_tag(&scratch->glwp);
	return (int)place;
}

/* The lower half of a suspect's word, if the word is this flow's. */
INLINE u32 own_time(const u64 *word, const struct glwp_scratch *work)
{
	u64 value = *(const volatile u64 *)word;

	return value >> 32 == suspect_tag(work) >> 32 ? value : 0;
}

INLINE void set_own_time(u64 *word, const struct glwp_scratch *work, u32 second)
{
	*(volatile u64 *)word = suspect_tag(work) >> 32 << 32 | second;
}

/* Notes a second of overuse. CPUs that race may lose a strike, and never add one. */
GLOBAL __attribute__((noinline)) int strike(env_t *env, int place)
{
	const struct scratch *scratch = env_scratch(env);
	struct suspect *suspect = env_suspect(env, place);
	const struct glwp_scratch *work;
	u32 second, last, before;

	if (!scratch || !suspect)
		return 0;
	work = &scratch->glwp;
	second = work->second;
	last = own_time(&suspect->strikes[0], work);
	before = own_time(&suspect->strikes[1], work);
	if (second == last || second == before)
		return 0;
	if (before != last && (u64)(before < last ? before : last) + STRIKE_SECONDS > second) {
		set_own_time(&suspect->blocked, work, second + BLOCK_SECONDS);
		suspect->seen = (u64)second + BLOCK_SECONDS;
	}
	set_own_time(&suspect->strikes[1], work, last);
	set_own_time(&suspect->strikes[0], work, second);
	return 0;
}

INLINE u32 spending_name(const struct glwp_scratch *work)
{
	return work->second ^ suspect_tag(work) >> 32;
}

/* Judges a suspect's packet before it is counted. Gives no reason if it is within the guarantee. */
GLOBAL __attribute__((noinline)) int judge_suspect(env_t *env, int place, u64 wall)
{
	const struct scratch *scratch = env_scratch(env);
	struct suspect *suspect = env_suspect(env, place);
	const struct glwp_scratch *work;
	u64 spent;

	if (!scratch || !suspect)
		return REASON_GLWP_BUSY;
	work = &scratch->glwp;
	if (wall < own_time(&suspect->blocked, work) * NS_PER_S)
		return REASON_GLWP_BLOCKED;
	if (suspect->seen < work->second + SUSPECT_SECONDS)
		suspect->seen = work->second + SUSPECT_SECONDS;
	spent = *(volatile u64 *)&suspect->spent[work->second % GLWP_SECONDS];
	if (likely(work->cost + (spent >> 32 == spending_name(work) ? (u32)spent : 0) <= NS_PER_S))
		return REASON_NONE;
	return REASON_GLWP_OVERUSE;
}

INLINE bool count_suspect(env_t *env, int place, const struct glwp_scratch *work)
{
	struct suspect *suspect = env_suspect(env, place);

	return suspect &&
	       spend(&suspect->spent[work->second % GLWP_SECONDS], spending_name(work), work->cost) != CONTENDED;
}
