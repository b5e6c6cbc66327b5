/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Keeping a BFD session up while the agent is away. A neighbour gives up after 600 ms, so once the
 * agent's own packet is overdue, the neighbour's Up packets are answered with the one that it left.
 * XDP alone: the other engines end with the agent.
 */
#pragma once

#include "pipeline.h"

enum {
	BFD_LEN = 24,
	BFD_STATE_AT = 1,
	BFD_STATE_UP = 3 << 6, /* with no flag set */
};

INLINE bool says_up(env_t *env, const struct job *job)
{
	u8 state = 0;

	return job->verdict.len == job->path.header_len + BFD_LEN &&
	       frame_read(env, job->offset + job->path.header_len + BFD_STATE_AT, &state, 1) && state == BFD_STATE_UP;
}

/* Turns a BFD frame into the answer, if one is due. Returns whether it is ready to leave by the job's device. */
GLOBAL int stand_in_for_agent(env_t *env, const struct config *config, struct job *job)
{
	const u16 no_checksum = 0;
	const struct link *link;
	struct link_counters *counters;
	struct link_state *state;
	struct stand_in *stand_in;
	u64 last;

	if (!config || !job)
		return false;
	link = &config->links[job->verdict.from];
	state = env_link_state(env, job->verdict.from);
	counters = env_counters(env, job->verdict.from);
	if (!state || !counters || !link->next_hop.device)
		return false;
	stand_in = &state->stand_in;
	if (job->now < stand_in->from || job->now >= stand_in->until || stand_in->len != job->verdict.len ||
	    !says_up(env, job) || !meter_admit(&stand_in->meter, job->now, stand_in->spacing, 1) ||
	    !admit(env, link, job->now, job->verdict.len + link->overhead, CLASS_BFD))
		return false;

	last = job->verdict.len - 1ULL;
	OPAQUE(last);
	if (last >= sizeof(stand_in->packet))
		return false;
	OPAQUE(last);
	/* Without a checksum to update, an IPv6 one is computed afresh. */
	if (bpf_xdp_store_bytes(env, job->offset, stand_in->packet, last + 1) ||
	    bpf_xdp_store_bytes(env, job->offset - sizeof(no_checksum), (void *)&no_checksum, sizeof(no_checksum)))
		return false;
	job->verdict.to = job->verdict.from;
	job->device = link->next_hop.device;
	count_sent(counters, TRAFFIC_OTHER, job->verdict.len, false);
	return rewrite_underlay(env, config, job, &link->next_hop);
}
