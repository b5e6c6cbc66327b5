/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The packet pipeline, written once over a platform layer that the entry point includes first. */
#pragma once

#include "counters.h"
#include "police/admission.h"
#include "route.h"
#include "underlay.h"

INLINE bool is_forwarded(enum reason reason)
{
	return reason <= REASON_PADDED;
}

/* Admits a routed packet to its link, and counts it there. */
INLINE enum reason admit_routed(env_t *env, const struct config *config, const struct job *job, enum reason reason,
				bool relayed)
{
	const struct verdict *verdict = &job->verdict;
	const struct link *to = &config->links[verdict->to];
	struct link_counters *counters = env_counters(env, verdict->to);

	if (unlikely(!counters))
		return REASON_LINK_FULL;
	if (unlikely(reason > REASON_BEST_EFFORT))
		counters->demoted++;
	if (!admit(env, to, job->now, verdict->len + to->overhead,
		   verdict->priority ? CLASS_PRIORITY : CLASS_BEST_EFFORT)) {
		counters->refused++;
		return REASON_LINK_FULL;
	}
	if (unlikely(relayed))
		counters->relayed++;
	count_sent(counters, verdict->traffic_type, verdict->len, verdict->priority);
	return reason;
}

/* Readies a routed frame for its device. Without a next hop it stays as it is, for the agent to send. */
STAGE int send_stage(env_t *env, const struct config *config, struct job *job, int routed)
{
	const struct next_hop *next_hop;
	enum reason reason;

	if (!config || !job)
		return REASON_NOT_SCION;
	next_hop = find_next_hop(config, &job->verdict);
	if (unlikely(next_hop->device && job->verdict.len > next_hop->max_len))
		return REASON_TOO_BIG;
	reason = admit_routed(env, config, job, routed, !next_hop->device);
	if (!is_forwarded(reason) || !next_hop->device)
		return reason;
	if (unlikely(!rewrite_underlay(env, config, job, next_hop)))
		return REASON_BAD_UNDERLAY;
	job->device = next_hop->device;
	return reason;
}

/* QUEUE_COUNT if the agent has nothing to do with the packet. */
INLINE enum queue queue_for(const struct verdict *verdict)
{
	if (is_forwarded(verdict->reason) || verdict->reason >= REASON_EPIC)
		return verdict->priority ? QUEUE_PRIORITY : QUEUE_BEST_EFFORT;
	if (verdict->reason == REASON_BFD)
		return QUEUE_BFD;
	if (verdict->reason == REASON_ONE_HOP)
		return QUEUE_ONE_HOP;
	return verdict->reason >= REASON_HOP_EXPIRED ? QUEUE_REPLY : QUEUE_COUNT;
}

/* Chooses the action for a packet that the pipeline does not send on by itself. */
INLINE void divert(env_t *env, const struct config *config, struct job *job)
{
	struct verdict *verdict = &job->verdict;

	verdict->queue = queue_for(verdict);
	if (verdict->reason == REASON_NOT_SCION || verdict->reason == REASON_OTHER_DEVICE)
		verdict->action = ACTION_PASS;
	else if (verdict->queue == QUEUE_COUNT)
		verdict->action = ACTION_DROP;
	else if (admit_to_agent(env, config, verdict, job->now))
		verdict->action = ACTION_AGENT;
	else
		count_shed(env, verdict);
}

INLINE void conclude(env_t *env, const struct config *config, struct job *job, enum reason reason, bool can_send)
{
	job->verdict.reason = reason;
	if (likely(is_forwarded(reason) && can_send))
		job->verdict.action = ACTION_FORWARD;
	else
		divert(env, config, job);
	count_received(env, &job->verdict);
}

INLINE void process_frame(env_t *env, const struct config *config, struct job *job)
{
	enum reason reason;

	*job = (struct job){ .verdict.from = NO_LINK };
	reason = parse_underlay(env, config, job);
	if (reason == REASON_NONE) {
		reason = route_stage(env, config, job, &(struct path){ 0 });
		if (is_forwarded(reason))
			reason = send_stage(env, config, job, reason);
	}
	conclude(env, config, job, reason, job->device);
}

/* For a datagram from a socket: the kernel has taken the underlay off, and will put the next one on. */
INLINE void process_datagram(env_t *env, const struct config *config, const struct tuple *tuple, struct job *job)
{
	enum reason reason;

	*job = (struct job){ .verdict.from = NO_LINK, .verdict.len = frame_len(env) };
	reason = find_link(config, tuple, &job->verdict);
	if (reason == REASON_NONE) {
		reason = route_stage(env, config, job, &(struct path){ 0 });
		if (is_forwarded(reason))
			reason = admit_routed(env, config, job, reason, false);
	}
	conclude(env, config, job, reason, true);
}
