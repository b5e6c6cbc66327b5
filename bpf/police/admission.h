/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * XDP has no queues, so priority is admission. A virtual queue drains a little slower than the link.
 * Priority packets always pass and fill it; best effort passes only while it is short. So the real
 * queue stays short too.
 */
#pragma once

#include "police/meter.h"

/* Past this much priority traffic the real queue drops, and a longer backlog would only outlast it. */
#define MAX_PRIORITY_BACKLOG (100 * NS_PER_MS << TICK_BITS)
#define ALLOWANCE_BURST	     (100 * NS_PER_MS << TICK_BITS)
#define HANDOVER_BURST	     (100 * NS_PER_MS << TICK_BITS)

/* Refusing more than an eighth of the link's rate is a flood. One that has ended is forgotten in 50 ms. */
#define REFUSAL_WEIGHT 8
#define FLOODED	       (50 * NS_PER_MS << TICK_BITS)

#ifndef env_admit_to_queue
#define env_admit_to_queue(env, ...) meter_admit(__VA_ARGS__)
#endif

/*
 * TCP sends in bursts and slows down at each loss, so over a long round trip it cannot fill a link that refuses at
 * the threshold. It may go this far. A flood would only stay there, and is held to the threshold.
 */
INLINE u64 burst_limit(const struct link *link)
{
	return link->threshold * 5 / 2;
}

/* For best effort that found the queue past its threshold. */
INLINE bool admit_burst(env_t *env, struct link_state *state, const struct link *link, u64 now, u64 cost)
{
	struct meter refusals = meter_read(&state->refusals, now);

	if (meter_backlog(refusals) < FLOODED && env_admit_to_queue(env, &state->queue, now, cost, burst_limit(link)))
		return true;
	if (meter_backlog(refusals) < 2 * FLOODED)
		meter_charge(refusals, cost * REFUSAL_WEIGHT);
	return false;
}

/* `wire_len` is all that the packet occupies on the link. */
INLINE bool admit(env_t *env, const struct link *link, u64 now, u32 wire_len, enum traffic_class class)
{
	u64 cost = bytes_cost(wire_len, link->byte_cost);
	struct link_state *state;

	if (!link->byte_cost)
		return true;
	state = env_link_state(env, link->queue_slot);
	if (unlikely(!state))
		return false;
	if (class < CLASS_BEST_EFFORT && meter_admit(&state->allowance[class], now,
						     bytes_cost(wire_len, link->allowance_byte_cost), ALLOWANCE_BURST))
		class = CLASS_PRIORITY;
	if (class == CLASS_PRIORITY) {
		env_admit_to_queue(env, &state->queue, now, cost, burst_limit(link) + MAX_PRIORITY_BACKLOG);
		return true;
	}
	return likely(env_admit_to_queue(env, &state->queue, now, cost, link->threshold)) ||
	       admit_burst(env, state, link, now, cost);
}

/* Keeps one link from taking all of the agent's time for a kind of work. */
INLINE bool admit_to_agent(env_t *env, const struct config *config, const struct verdict *verdict, u64 now)
{
	struct link_state *state = env_link_state(env, verdict->from);
	u64 queue = verdict->queue;

	OPAQUE(queue);
	if (!state || queue >= QUEUE_COUNT)
		return false;
	return !config->queue_cost[queue] ||
	       meter_admit(&state->handover[queue], now, config->queue_cost[queue], HANDOVER_BURST);
}
