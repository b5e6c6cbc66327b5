/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Admission for what the kernel itself sends or routes. On a real link the congestion is ordinary
 * IP, so it must meet the same virtual queue as SCION does. Frames that XDP forwards do not come by.
 */
#pragma once

#include "police/admission.h"
#include "underlay.h"

enum {
	ETHERTYPE_ARP = 0x0806,
	ETHERTYPE_LACP = 0x8809,
	IP_ICMPV6 = 58,
	ROUTER_SOLICITATION = 133,
	NEIGHBOUR_ADVERTISEMENT = 136,
	SHORTEST_FRAME = 60,
};

/* Only this machine's own: a header must not earn a forwarded packet the allowance. */
INLINE bool is_neighbour_discovery(struct __sk_buff *skb)
{
	u8 ip[IPV6_LEN + 1];

	if (skb->ingress_ifindex)
		return false;
	if (skb->protocol != swap16(ETHERTYPE_IPV6))
		return skb->protocol == swap16(ETHERTYPE_ARP);
	return bpf_skb_load_bytes(skb, ETHERNET_LEN, ip, sizeof(ip)) == 0 && ip[6] == IP_ICMPV6 &&
	       ip[IPV6_LEN] >= ROUTER_SOLICITATION && ip[IPV6_LEN] <= NEIGHBOUR_ADVERTISEMENT;
}

/* A bond's own, which would give up a member that lost three. It sends at most three a second. */
INLINE bool is_lacp(const struct __sk_buff *skb)
{
	return skb->protocol == swap16(ETHERTYPE_LACP) && !skb->ingress_ifindex;
}

/* A VLAN device hands the tag down beside the frame, or with `reorder_hdr off` in it. */
INLINE u32 outgoing_tag(struct __sk_buff *skb)
{
	u32 tag = 0;

	if (skb->vlan_present)
		tag = skb->vlan_proto | (u32)swap16((u16)skb->vlan_tci) << 16;
	else if (is_tag_type(skb->protocol))
		bpf_skb_load_bytes(skb, ETHERTYPE_AT, &tag, sizeof(tag));
	return vlan_of(tag);
}

/*
 * The agent has admitted its packets to the link that they are for. But a packet for a "local" host
 * whose route leads out by an external link has not been admitted to that one.
 */
INLINE bool is_admitted_already(const struct __sk_buff *skb, const struct config *config, u32 tag)
{
	return skb->mark == MARK_EXTERNAL ||
	       (skb->mark == MARK_INTERNAL && is_links_way(config, INTERNAL_LINK, skb->ifindex, tag));
}

/*
 * Returns whether the link has room, which it has if it is on another device or VLAN. A link without a
 * VLAN stands for the whole wire.
 */
GLOBAL int admit_kernel_packet(struct __sk_buff *skb, const struct config *config, u32 slot, u32 tag)
{
	u32 frames = skb->gso_segs ? skb->gso_segs : 1;
	struct link_counters *counters = env_counters(skb, slot);
	struct link_state *state = env_link_state(skb, slot);
	u64 now = bpf_ktime_get_ns();
	const struct link *link;
	u32 wire_len;

	if (!config || !counters || !state)
		return true;
	link = &config->links[(u8)slot];
	if (!is_links_way(config, slot, skb->ifindex, link->tag ? tag : 0))
		return true;
	wire_len = (skb->wire_len < SHORTEST_FRAME ? SHORTEST_FRAME : skb->wire_len) + frames * link->frame_overhead;
	/* Up to 64 KB come as one packet to be segmented, which could take a slow link far past its threshold. */
	if ((frames > 1 &&
	     meter_backlog(meter_read(&state->queue, now)) + bytes_cost(wire_len - wire_len / frames, link->byte_cost) >
		     burst_limit(link)) ||
	    !admit(NULL, link, now, wire_len,
		   is_neighbour_discovery(skb) ? CLASS_NEIGHBOUR_DISCOVERY : CLASS_BEST_EFFORT)) {
		counters->kernel_refused += frames;
		return false;
	}
	counters->kernel.packets += frames;
	counters->kernel.bytes += skb->wire_len;
	return true;
}

/* Links that share a device share its wire, so a packet needs room on each. */
INLINE bool admit_from_kernel(struct __sk_buff *skb, const struct config *config)
{
	const u8 *slots = config->shaped_devices[skb->ifindex % SHAPED_BUCKETS];
	u32 tag = outgoing_tag(skb);

	if (is_admitted_already(skb, config, tag) || is_lacp(skb))
		return true;
	for (u32 way = 0; way < SHAPED_WAYS && slots[way] != NO_LINK; way++)
		if (!admit_kernel_packet(skb, config, slots[way], tag))
			return false;
	return true;
}
