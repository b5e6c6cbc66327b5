/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * More than one core for one link. A link is one 5-tuple, so the NIC gives all of it to one CPU. That CPU only
 * queues each frame for the CPU of its SCION flow, which runs the pipeline. A flow has one queue, so it stays in
 * order, and the meters are shared, so every limit holds.
 */
#pragma once

#include "steer.h"

#define MAX_SPREAD_CPUS 32
#define ODD_MULTIPLIER	0x9e3779b97f4a7c15

/* Set at load time. With a count of 0, the verifier removes the stage. */
const volatile u32 spread_count = 0;
const volatile u16 spread_cpus[MAX_SPREAD_CPUS] = { 0 };

/* The agent sizes it: the kernel allows no more entries than it can have CPUs. */
struct {
	ARRAY(CPUMAP, struct bpf_cpumap_val, 1, 0);
} cpu_queues SEC(".maps");

enum {
	FLOW_ID_MASK = 0xfffff,
	FLOW_ADDRESSES_AT = 12,
	FLOW_KEY_END = 36,
};

/*
 * 32 bits from the flow ID, both ASes and the first eight bytes of the hosts' addresses, since many senders give all
 * their packets one flow ID. The native engines' twin is in engine/spread.rs.
 */
INLINE u64 flow_hash(const u8 *scion)
{
	u64 hash = swap32(get32(scion)) & FLOW_ID_MASK;

#pragma unroll
	for (u32 at = FLOW_ADDRESSES_AT; at < FLOW_KEY_END; at += sizeof(u64))
		hash = (hash << 21 | hash >> 43) ^ get64(scion + at);
	/* After one round, the flows of neighbouring ports would still share a CPU. */
	hash = (hash ^ hash >> 32) * ODD_MULTIPLIER;
	return (hash ^ hash >> 32) * ODD_MULTIPLIER >> 32;
}

/* Returns whether the frame is bound for a CPU's queue, which XDP_REDIRECT then completes. */
GLOBAL int spread(env_t *env, const struct config *config, struct job *job)
{
	const u8 *scion;
	u64 offset, place;

	if (!spread_count || !config || !job || parse_underlay(env, config, job) != REASON_NONE ||
	    carries_bfd(env, job))
		return false;
	offset = job->offset;
	OPAQUE(offset);
	if (offset > MAX_UNDERLAY_LEN)
		return false;
	scion = frame_start(env) + offset;
	OPAQUE(scion);
	if (scion + FLOW_KEY_END > frame_end(env))
		return false;
	place = flow_hash(scion) * spread_count >> 32;
	OPAQUE(place);
	return place < MAX_SPREAD_CPUS && bpf_redirect_map(&cpu_queues, spread_cpus[place], 0) == XDP_REDIRECT;
}
