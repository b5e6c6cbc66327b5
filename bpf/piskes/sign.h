/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Signing, in tc: requests at the signer, and replies to verified requests at the guard. */
#pragma once

#include <linux/pkt_cls.h>

#include "piskes/flows.h"
#include "piskes/match.h"
#include "piskes/outgoing.h"

enum {
	STAMP_CPUS = 256,	   /* a stamp's lowest bits name the CPU that made it */
	KEY_MISSING_SECONDS = 1,   /* between two reports of a key that is lacking */
	KEY_IN_USE_SECONDS = 3600, /* and of one that is used */
	UNSIGNED_GRACE_SECONDS = 2,
};

/* From a device to the veth that splits its offloaded sends, and from that veth's peer back to the device. */
struct {
	TABLE(HASH, u32, u32, 1024, 0);
} detours SEC(".maps");

/* The keys that clients use or lack, as struct client_key_id, for the agent to fetch and keep fresh. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} key_requests SEC(".maps");

/* When each may be reported again. */
struct {
	TABLE(LRU_HASH, struct client_key_id, u64, 1 << 13, 0);
} keys_reported SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, u64, 1, 0);
} last_stamp SEC(".maps");

/* Monotonic ns that no other packet gets, however coarse the clock. Two equal stamps would look like a replay. */
INLINE u64 unique_time(u64 now)
{
	u64 time = now - now % STAMP_CPUS + bpf_get_smp_processor_id() % STAMP_CPUS;
	u64 *last = lookup(&last_stamp, 0);

	if (last) {
		if (time <= *last)
			time = *last + STAMP_CPUS;
		*last = time;
	}
	return time;
}

/* Completes the claim but for its flow and its tag. */
INLINE void stamp_claim(struct guard_scratch *scratch, u64 wall_offset, u32 client_as, u64 flags)
{
	u64 stamp = ((unique_time(scratch->now) + wall_offset) & STAMP_TIME) | flags;

	scratch->claim.trailer.magic = TRAILER_MAGIC;
	scratch->claim.trailer.client_as = client_as;
	scratch->claim.trailer.stamp = swap64(stamp);
	scratch->claim.payload_len = scratch->datagram.payload_len;
	scratch->claim.epoch = epoch_of(stamp);
}

/* Tags the claim and appends its trailer. It returns a reason. */
GLOBAL int sign_claim(struct __sk_buff *skb, struct guard_scratch *scratch, const struct aes_key *key, int expand)
{
	if (!scratch || !key)
		return GUARD_SIGNING_FAILED;
	if (covers_payload(&scratch->claim) && !copy_outgoing_payload(skb, scratch))
		return GUARD_SIGNING_FAILED;
	return seal_claim(scratch, key, expand) && append_trailer(skb, scratch) ? GUARD_SIGNED : GUARD_SIGNING_FAILED;
}

/* Why the datagram can take no trailer, if it cannot. */
INLINE int obstacle_to_signing(struct __sk_buff *skb, const struct datagram *datagram, bool drop)
{
	if (datagram->fragment)
		return drop ? GUARD_DROPPED_FRAGMENT : GUARD_SENT_FRAGMENT;
	if (datagram->malformed)
		return GUARD_MALFORMED;
	if (!trailer_fits(skb, datagram))
		return drop ? GUARD_DROPPED_TOO_BIG : GUARD_SENT_TOO_BIG;
	return GUARD_NONE;
}

INLINE void report_key(const struct client_key_id *id, u64 now, u64 quiet_seconds)
{
	const u64 *due = bpf_map_lookup_elem(&keys_reported, id);
	u64 next = now + quiet_seconds * NS_PER_S;

	if (likely(due && now < *due && *due <= next))
		return;
	if (!bpf_ringbuf_output(&key_requests, (void *)id, sizeof(*id), 0))
		bpf_map_update_elem(&keys_reported, id, &next, BPF_ANY);
}

/* A flow takes unsigned replies after an unsigned request. Once it is signed again, only those under way. */
INLINE void note_request(const struct guard_scratch *scratch, bool is_signed)
{
	struct flow_note *known = env_unsigned_flow(NULL, &scratch->claim.flow);
	struct flow_note note = {
		.until = scratch->now + (is_signed ? UNSIGNED_GRACE_SECONDS : GUARD_FLOW_SECONDS) * NS_PER_S,
	};

	if (known && (!is_signed || known->until > note.until))
		known->until = note.until;
	else if (!is_signed)
		bpf_map_update_elem(&unsigned_flows, &scratch->claim.flow, &note, BPF_ANY);
}

GLOBAL int sign_request(struct __sk_buff *skb, const struct guard_config *config, struct guard_scratch *scratch,
			const struct rule *destination)
{
	struct client_key_id id = {};
	const struct aes_key *key;
	int reason;

	if (!config || !scratch || !destination)
		return GUARD_SIGNING_FAILED;
	reason = obstacle_to_signing(skb, &scratch->datagram, destination->drop_unsignable);
	if (reason != GUARD_NONE)
		return reason;
	stamp_claim(scratch, config->signer_wall_offset, config->signer_as, destination->covered ? STAMP_COVERED : 0);
	id.client = scratch->claim.flow.client;
	id.server_as = destination->id;
	id.epoch = scratch->claim.epoch;
	key = env_client_key(NULL, &id);
	report_key(&id, scratch->now, key ? KEY_IN_USE_SECONDS : KEY_MISSING_SECONDS);
	if (unlikely(!key))
		return destination->drop_unsignable ? GUARD_DROPPED_NO_KEY : GUARD_SENT_NO_KEY;
	return sign_claim(skb, scratch, key, false);
}

/* A reply that cannot be signed is sent as it is. Whether that counts is for the client to say. */
GLOBAL int sign_reply(struct __sk_buff *skb, const struct guard_config *config, struct guard_scratch *scratch,
		      const struct flow_note *request)
{
	const struct host_key *cached;
	int reason;

	if (!config || !scratch || !request)
		return GUARD_SIGNING_FAILED;
	reason = obstacle_to_signing(skb, &scratch->datagram, false);
	if (reason != GUARD_NONE)
		return reason;
	stamp_claim(scratch, config->wall_offset, request->client_as,
		    STAMP_REPLY | (request->covered ? STAMP_COVERED : 0));
	cached = host_key_slot(NULL, config, &scratch->claim);
	if (cached && host_key_matches(cached, config, &scratch->claim))
		return sign_claim(skb, scratch, &cached->key, false);
	if (!derive_host_key(config, scratch, scratch->claim.epoch))
		return GUARD_SENT_NO_KEY;
	return sign_claim(skb, scratch, &scratch->candidate.key, true);
}

/* The verified request that the datagram answers, if any. It leaves their flow in the claim. */
INLINE const struct flow_note *answered_request(const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct datagram *out = &scratch->datagram;
	const struct flow_note *note;

	if (config->ports[out->source_port] == GUARD_NO_SERVICE)
		return NULL;
	scratch->claim.flow =
		(struct flow){ out->destination, out->source, out->destination_port, out->source_port, 0 };
	note = find_verified_flow(NULL, config, &scratch->claim.flow);
	scratch->now = env_now(NULL);
	return note && scratch->now < note->until ? note : NULL;
}

/* The destination that the datagram is a request to, if any. It leaves their flow in the claim. */
INLINE const struct rule *requested_destination(const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct datagram *out = &scratch->datagram;

	if (!config->has_destinations)
		return NULL;
	scratch->claim.flow =
		(struct flow){ out->source, out->destination, out->source_port, out->destination_port, 0 };
	return find_destination(NULL, &out->destination, out->destination_port);
}

INLINE int conclude_signing(u32 slot, u32 reason)
{
	count_guarded(NULL, slot, reason);
	return GUARD_REFUSALS >> reason % GUARD_REASON_SLOTS & 1 ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

INLINE int take_detour(struct __sk_buff *skb, u32 slot)
{
	u32 here = skb->ifindex;
	const u32 *next = bpf_map_lookup_elem(&detours, &here);

	return next ? (int)bpf_redirect(*next, 0) : conclude_signing(slot, GUARD_SIGNING_FAILED);
}

/* Whether the packet came in by a device that faces the servers. There, anybody can claim a client's address. */
INLINE bool came_from_outside(const struct __sk_buff *skb)
{
	u32 ingress = skb->ingress_ifindex;
	const u32 *next = ingress ? bpf_map_lookup_elem(&detours, &ingress) : NULL;

	return next && *next != skb->ifindex; /* unless it is back from its detour */
}

/*
 * An offloaded send is many datagrams in one packet. It takes a detour through a veth that splits it, and
 * `returning` is for the far end of that veth, which sends the pieces back and lets nothing else through.
 */
INLINE int sign_outgoing(struct __sk_buff *skb, bool returning)
{
	const struct guard_config *config = env_guard_config(NULL);
	struct guard_scratch *scratch = env_guard_scratch(NULL);
	const int not_ours = returning ? TC_ACT_SHOT : TC_ACT_UNSPEC;
	const struct rule *destination = NULL;
	const struct flow_note *request;
	u32 slot, reason;

	if (!config || !scratch || !find_outgoing(skb, &scratch->datagram))
		return not_ours;
	request = answered_request(config, scratch);
	if (!request)
		destination = requested_destination(config, scratch);
	if (!request && !destination)
		return not_ours;

	if (!request && !returning && came_from_outside(skb))
		return conclude_signing(GUARD_SIGNER, GUARD_SENT_TRANSIT);
	slot = request ? request->slot : GUARD_SIGNER;
	if (returning && skb->gso_size)
		return conclude_signing(slot, GUARD_SIGNING_FAILED); /* it would circle for ever */
	if (returning || skb->gso_size)
		return take_detour(skb, slot);
	if (request)
		return conclude_signing(slot, sign_reply(skb, config, scratch, request));

	scratch->now = env_now(NULL);
	reason = sign_request(skb, config, scratch, destination);
	if (!(GUARD_REFUSALS >> reason % GUARD_REASON_SLOTS & 1))
		note_request(scratch, reason == GUARD_SIGNED);
	return conclude_signing(slot, reason);
}
