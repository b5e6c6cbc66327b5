/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The packet pipeline, written once over a platform layer that the entry point includes first. */
#pragma once

#include "counters.h"
#include "police/admission.h"
#include "route.h"
#include "scmp.h"
#include "underlay.h"

INLINE bool is_forwarded(enum reason reason)
{
	return reason <= REASON_PADDED;
}

/* Admits a routed packet to its link, and counts it there. */
INLINE enum reason admit_routed(env_t *env, const struct config *config, const struct job *job, bool relayed)
{
	const struct verdict *verdict = &job->verdict;
	const struct link *to = &config->links[verdict->to];
	struct link_counters *counters = env_counters(env, verdict->to);

	if (unlikely(!counters))
		return REASON_LINK_FULL;
	if (unlikely(verdict->reason > REASON_BEST_EFFORT))
		counters->demoted++;
	if (!admit(env, to, job->now, verdict->len + to->overhead,
		   verdict->priority ? CLASS_PRIORITY : CLASS_BEST_EFFORT)) {
		counters->refused++;
		return REASON_LINK_FULL;
	}
	keep_flyover_key(env, job);
	if (unlikely(relayed))
		counters->relayed++;
	count_sent(counters, verdict->traffic_type, verdict->len, verdict->priority);
	return REASON_NONE;
}

/* Readies a routed frame for its device. Without a next hop it stays as it is, for the agent to send. */
INLINE enum reason send_frame(env_t *env, const struct config *config, struct job *job)
{
	const struct next_hop *next_hop = find_next_hop(config, &job->verdict);

	if (unlikely(job->verdict.len > next_hop->max_len) && next_hop->device)
		return REASON_TOO_BIG;
	STEP(admit_routed(env, config, job, !next_hop->device));
	if (unlikely(!next_hop->device))
		return job->verdict.reason;
	job->device = next_hop->device;
	return likely(rewrite_underlay(env, config, job, next_hop)) ? REASON_NONE : REASON_BAD_UNDERLAY;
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

/* Ends a packet that the pipeline does not send on by itself. */
GLOBAL int divert(env_t *env, const struct config *config, struct job *job, u32 reason)
{
	struct verdict *verdict;

	if (!config || !job)
		return 0;
	verdict = &job->verdict;
	verdict->reason = reason;
	verdict->queue = queue_for(verdict);
	name_scmp_error(config, job);
	if (reason == REASON_NOT_SCION || reason == REASON_OTHER_DEVICE)
		verdict->action = ACTION_PASS;
	else if (verdict->queue == QUEUE_COUNT)
		verdict->action = ACTION_DROP;
	else if (admit_to_agent(env, config, verdict, job->now))
		verdict->action = ACTION_AGENT;
	else
		count_shed(env, verdict);
	count_diverted(env, verdict);
	return 0;
}

INLINE void begin(struct job *job)
{
	job->verdict = (struct verdict){ .from = NO_LINK };
	job->marks = (struct marks){ 0 };
	job->change = 0;
}

/* The last step gives no reason if the packet is ready to leave. */
INLINE void conclude(env_t *env, const struct config *config, struct job *job, enum reason reason)
{
	if (unlikely(reason != REASON_NONE)) {
		divert(env, config, job, reason);
		return;
	}
	job->verdict.action = ACTION_FORWARD;
	count_received(env, &job->verdict);
}

INLINE enum reason forward_frame(env_t *env, const struct config *config, struct job *job)
{
	STEP(parse_underlay(env, config, job));
	STEP(route_packet(env, config, job));
	return send_frame(env, config, job);
}

INLINE void process_frame(env_t *env, const struct config *config, struct job *job)
{
	begin(job);
	conclude(env, config, job, forward_frame(env, config, job));
}

INLINE enum reason forward_datagram(env_t *env, const struct config *config, const struct tuple *tuple, struct job *job)
{
	job->offset = 0;
	job->verdict.len = frame_len(env);
	STEP(find_link(config, tuple, &job->verdict));
	STEP(route_packet(env, config, job));
	return admit_routed(env, config, job, false);
}

/* For a datagram from a socket: the kernel has taken the underlay off, and will put the next one on. */
INLINE void process_datagram(env_t *env, const struct config *config, const struct tuple *tuple, struct job *job)
{
	begin(job);
	conclude(env, config, job, forward_datagram(env, config, tuple, job));
}
