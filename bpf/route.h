/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The routing stage: all that a border router does to the SCION packet itself. */
#pragma once

#include "deliver.h"
#include "glwp.h"
#include "hummingbird.h"
#include "signet.h"

INLINE bool is_reserved_hop(const struct packet *p)
{
	return p->marks->standing != REASON_NONE;
}

/* Verifies the current hop field, and its flyover with it. Leaves the plain hop MAC in the packet. */
INLINE enum reason verify(struct packet *p)
{
	if (has_flyover(p))
		STEP(open_flyover(p));
	if (unchains_on_entry(p))
		update_segment_id(p);
	STEP(verify_hop_mac(p, p->in_burst));
	if (is_reserved_hop(p))
		store_mac(p, p->path->hop.mac);
	return REASON_NONE;
}

/* Takes a verified packet that does not end in this AS to the link towards its egress interface. */
INLINE enum reason transit(struct packet *p)
{
	if (before_segment_change(p))
		STEP(change_segment(p));
	STEP(choose_egress(p));
	STEP(witness(p));
	STEP(take_alert(p, false) ? REASON_EGRESS_ALERT : REASON_NONE);
	STEP(check_link_up(p));

	if (!leaves_as(p)) {
		p->verdict->traffic_type = TRAFFIC_IN_TRANSIT;
		return is_reserved_hop(p) ? pass_flyover_to_sibling(p) : REASON_NONE;
	}
	if (from_outside(p)) {
		p->verdict->traffic_type = TRAFFIC_ROUTER_TRANSIT;
	} else {
		p->verdict->traffic_type = source_is_local(p) ? TRAFFIC_OUT : TRAFFIC_OUT_TRANSIT;
		if (is_reserved_hop(p) && after_segment_change(p))
			STEP(move_flyover(p, false));
	}
	FORGET();
	return leave_as(p);
}

INLINE enum reason arrive(struct packet *p)
{
	STEP(deliver(p));
	return witness(p);
}

/* The checks that come before the MACs. They write nothing but the job. */
INLINE enum reason check_packet(struct packet *p)
{
	STEP(parse_header(p));
	STEP(parse_path(p));
	STEP(check_expiry(p));
	STEP(check_ingress(p));
	STEP(check_payload_len(p));
	STEP(find_entry(p));
	return check_endpoints(p);
}

/* The rest of a border router's work on a SCION packet, from its MACs to its priority. */
INLINE enum reason route_checked(struct packet *p)
{
	STEP(verify(p));
	if (unlikely(p->marks->has_epic_tag))
		p->marks->has_epic_tag = p->path->end - p->path->position <= 2 * HOP_LINES;
	STEP(take_alert(p, true) ? REASON_INGRESS_ALERT : REASON_NONE);
	STEP(destination_is_local(p) ? arrive(p) : transit(p));
	STEP(p->marks->has_epic_tag ? REASON_EPIC : REASON_NONE);
	p->verdict->reason = is_reserved_hop(p) ? settle_flyover(p) : settle_guarantee(p);
	return REASON_NONE;
}

INLINE enum reason open_packet(env_t *env, const struct config *config, struct job *job, struct packet *p)
{
	u64 offset = job->offset;

	*p = (struct packet){
		.env = env,
		.config = config,
		.from = &config->links[job->verdict.from],
		.job = job,
		.verdict = &job->verdict,
		.path = &job->path,
		.marks = &job->marks,
	};
	OPAQUE(offset);
	if (offset > MAX_UNDERLAY_LEN)
		return REASON_BAD_UNDERLAY;
	job->now = env_now(env);
	p->scion = frame_start(env) + offset;
	p->end = frame_end(env);
	return REASON_NONE;
}

INLINE enum reason route_packet(env_t *env, const struct config *config, struct job *job)
{
	struct packet p;

	STEP(open_packet(env, config, job, &p));
	STEP(check_packet(&p));
	return route_checked(&p);
}
