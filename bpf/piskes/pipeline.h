/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What becomes of a frame that arrives at a guard or a signer. */
#pragma once

#include "piskes/strip.h"
#include "piskes/verify.h"

INLINE struct flow request_flow(const struct datagram *datagram)
{
	return (struct flow){ datagram->source, datagram->destination, datagram->source_port,
			      datagram->destination_port, 0 };
}

INLINE enum guard_reason judge_request(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct datagram *datagram = &scratch->datagram;

	if (unlikely(datagram->malformed))
		return GUARD_MALFORMED;
	scratch->has_trailer = read_trailer(env, scratch);
	if (!scratch->has_trailer)
		return judge_unsigned(env, config, scratch);
	scratch->claim.flow = request_flow(datagram);
	return verify_request(env, config, scratch);
}

/*
 * Where a reply needs no trailer, one that we have no key for is as good as none: the guard goes on
 * signing a flow's replies for a while after its requests have stopped being signed.
 */
GLOBAL int judge_reply(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	int reason = GUARD_UNSIGNED_DROPPED;
	const struct datagram *datagram;
	const struct rule *destination;
	const struct flow_note *note;
	struct flow flow;

	if (!config || !scratch)
		return GUARD_NONE;
	datagram = &scratch->datagram;
	destination = find_destination(env, &datagram->source, datagram->source_port);
	if (!destination)
		return GUARD_NONE;
	if (unlikely(datagram->malformed))
		return GUARD_MALFORMED;
	scratch->now = env_now(env);
	scratch->claim.flow = (struct flow){ datagram->destination, datagram->source, datagram->destination_port,
					     datagram->source_port, 0 };
	scratch->has_trailer = read_trailer(env, scratch);
	if (scratch->has_trailer) {
		reason = verify_reply(env, config, scratch, destination);
		if (reason != GUARD_NO_KEY)
			return reason;
	}
	flow = scratch->claim.flow;
	note = env_unsigned_flow(env, &flow);
	return destination->accept_unsigned || (note && note->until > scratch->now) ? GUARD_UNSIGNED_PASSED : reason;
}

/* A frame whose ports are out of reach may be for any service on its address. Gives the slot of the strictest. */
GLOBAL u32 find_service_at_risk(const struct guard_config *config, const struct address *address, int any_address)
{
	u32 found = GUARD_NO_SERVICE;

	if (!config || !address)
		return GUARD_NO_SERVICE;
	for (u32 slot = GUARD_NO_SERVICE + 1; slot < GUARD_SIGNER; slot++) {
		const struct service *service = &config->services[slot];

		if (service->used && (any_address || serves_address(service, address))) {
			if (!service->report_only)
				return slot;
			found = slot;
			OPAQUE(found);
		}
	}
	return found;
}

/* Sets scratch->slot, and gives GUARD_NONE for a frame that is none of our business. */
INLINE enum guard_reason judge_frame(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct datagram *datagram = &scratch->datagram;
	enum found found = parse_datagram(env, &scratch->datagram);

	if (found == FOUND_OTHER)
		return GUARD_NONE;
	scratch->has_trailer = false;
	if (unlikely(found != FOUND_UDP)) {
		scratch->slot = find_service_at_risk(config, &datagram->destination, found == FOUND_NOTHING);
		if (scratch->slot != GUARD_NO_SERVICE)
			return GUARD_HIDDEN;
		/* Or it may be a forged reply, from any destination. */
		scratch->slot = GUARD_SIGNER;
		return config->has_destinations &&
				       (found == FOUND_NOTHING ||
					find_in_trie(env, TRIE_RULES, SCOPE_ANY_DESTINATION, &datagram->source))
			       ? GUARD_HIDDEN
			       : GUARD_NONE;
	}
	scratch->slot = find_service(config, &datagram->destination, datagram->destination_port);
	if (scratch->slot != GUARD_NO_SERVICE) {
		scratch->now = env_now(env);
		return judge_request(env, config, scratch);
	}
	scratch->slot = GUARD_SIGNER;
	return config->has_destinations ? judge_reply(env, config, scratch) : GUARD_NONE;
}

INLINE enum guard_action guard_frame(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	struct guard_counters *counters;
	bool delivered;

	scratch->reason = judge_frame(env, config, scratch);
	if (scratch->reason == GUARD_NONE)
		return GUARD_DELIVER;
	FORGET();
	delivered = !(GUARD_REFUSALS >> scratch->reason % GUARD_REASON_SLOTS & 1) ||
		    service_of(config, scratch)->report_only;
	if (delivered && scratch->has_trailer && unlikely(!strip_trailer(env, scratch))) {
		scratch->reason = GUARD_MALFORMED;
		delivered = false;
	}
	counters = env_guard_counters(env, scratch->slot % GUARD_SLOTS);
	if (likely(counters)) {
		counters->reasons[scratch->reason % GUARD_REASON_SLOTS]++;
		counters->fragments += scratch->datagram.fragment;
	}
	if (scratch->reason == GUARD_TRUNCATED)
		return GUARD_ANSWER;
	return delivered ? GUARD_DELIVER : GUARD_DISCARD;
}
