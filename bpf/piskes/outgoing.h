/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A UDP datagram as tc sees it on its way out: finding it, and making room for a trailer. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include "piskes/mac.h"
#include "piskes/maps.h"

enum {
	OUTGOING_VLAN_TAGS = 2,
	OUTGOING_EXTENSIONS = 8,
	OUTGOING_IPV4_OFFSET = 0x1fff,
	OUTGOING_IPV6_OFFSET = 0xfff8,
	OUTGOING_IPV6_MORE = 1,
};

/* The headers need not lie in the packet's first buffer, so they are copied. */
#define outgoing_read(skb, offset, to) (bpf_skb_load_bytes(skb, offset, to, sizeof(*(to))) == 0)

/* These two give the offset of the UDP header, or zero, and the offset at which IP says that the packet ends. */
INLINE u32 outgoing_ipv4(struct __sk_buff *skb, struct datagram *datagram, u32 *end)
{
	struct iphdr ip;

	if (!outgoing_read(skb, datagram->ip_offset, &ip) || ip.protocol != IP_UDP || ip.ihl * 4 < IPV4_LEN ||
	    swap16(ip.frag_off) & OUTGOING_IPV4_OFFSET)
		return 0;
	datagram->source = ipv4_address(ip.saddr);
	datagram->destination = ipv4_address(ip.daddr);
	datagram->fragment = !!(swap16(ip.frag_off) & IPV4_FRAGMENT_BITS);
	*end = datagram->ip_offset + swap16(ip.tot_len);
	return datagram->ip_offset + ip.ihl * 4;
}

INLINE u32 outgoing_ipv6(struct __sk_buff *skb, struct datagram *datagram, u32 *end)
{
	u32 at = datagram->ip_offset + IPV6_LEN;
	struct ipv6hdr ip __attribute__((aligned(8)));
	u8 next;

	if (!outgoing_read(skb, datagram->ip_offset, &ip))
		return 0;
	datagram->ipv6 = true;
	datagram->source = ipv6_address(ip.saddr.s6_addr);
	datagram->destination = ipv6_address(ip.daddr.s6_addr);
	*end = at + swap16(ip.payload_len);
	next = ip.nexthdr;
	for (u32 seen = 0; seen < OUTGOING_EXTENSIONS && next != IP_UDP; seen++) {
		struct {
			u8 next, len;
			u16 fragment;
		} header;

		if (next != IPPROTO_HOPOPTS && next != IPPROTO_ROUTING && next != IPPROTO_DSTOPTS &&
		    next != IPPROTO_FRAGMENT)
			return 0;
		if (!outgoing_read(skb, at, &header))
			return 0;
		if (next == IPPROTO_FRAGMENT) {
			if (swap16(header.fragment) & OUTGOING_IPV6_OFFSET)
				return 0;
			datagram->fragment |= swap16(header.fragment) & OUTGOING_IPV6_MORE;
			header.len = 0;
		}
		at += 8 * (header.len + 1);
		next = header.next;
	}
	/* A mapped address would be taken for the IPv4 host's. */
	return next == IP_UDP && !is_ipv4(&datagram->source) && !is_ipv4(&datagram->destination) ? at : 0;
}

/* Describes the packet, if it holds a UDP header. Fragments after the first hold none. */
GLOBAL int find_outgoing(struct __sk_buff *skb, struct datagram *datagram)
{
	u32 at = ETHERTYPE_AT, end = 0;
	struct udphdr udp;
	u16 type;

	if (!datagram || !outgoing_read(skb, at, &type))
		return false;
	for (u32 tags = 0; tags < OUTGOING_VLAN_TAGS; tags++) {
		if (type != swap16(ETH_P_8021Q) && type != swap16(ETH_P_8021AD))
			break;
		at += 4;
		if (!outgoing_read(skb, at, &type))
			return false;
	}
	*datagram = (struct datagram){ .ip_offset = at + sizeof(type) };
	if (type == swap16(ETHERTYPE_IPV4))
		at = outgoing_ipv4(skb, datagram, &end);
	else if (type == swap16(ETHERTYPE_IPV6))
		at = outgoing_ipv6(skb, datagram, &end);
	else
		return false;
	if (!at || !outgoing_read(skb, at, &udp))
		return false;
	datagram->udp_offset = at;
	datagram->source_port = udp.source;
	datagram->destination_port = udp.dest;
	if (!datagram->fragment) {
		datagram->malformed = swap16(udp.len) < UDP_LEN || at + swap16(udp.len) != end || end > skb->len;
		datagram->payload_len = swap16(udp.len) - UDP_LEN;
	}
	return true;
}

INLINE u32 outgoing_end(const struct datagram *datagram)
{
	return datagram->udp_offset + UDP_LEN + datagram->payload_len;
}

/* A device drops what exceeds its MTU, and tells nobody. */
INLINE bool trailer_fits(struct __sk_buff *skb, const struct datagram *datagram)
{
	u32 len = outgoing_end(datagram) - datagram->ip_offset;

	return datagram->payload_len + sizeof(struct trailer) <= MAX_PACKET_LEN &&
	       bpf_check_mtu(skb, 0, &len, sizeof(struct trailer), 0) == BPF_MTU_CHK_RET_SUCCESS;
}

GLOBAL int copy_outgoing_payload(struct __sk_buff *skb, struct guard_scratch *scratch)
{
	u64 last; /* Linux 6.1 learns from one upper bound that the length is not zero */

	if (!scratch)
		return false;
	last = scratch->datagram.payload_len - 1ULL;
	OPAQUE(last);
	if (last >= MAX_PACKET_LEN)
		return !scratch->datagram.payload_len;
	OPAQUE(last);
	return bpf_skb_load_bytes(skb, scratch->datagram.udp_offset + UDP_LEN, scratch->payload, last + 1) == 0;
}

/* Adds a trailer's size to the length field at `offset`, which held `len`. */
INLINE bool lengthen(struct __sk_buff *skb, u32 offset, u16 len)
{
	u16 field = swap16((u16)(len + sizeof(struct trailer)));

	return bpf_skb_store_bytes(skb, offset, &field, sizeof(field), 0) == 0;
}

/*
 * Puts the claim's trailer after the payload, in place of any padding. The UDP checksum is complete, absent,
 * or so far only the pseudo-header's, for the device to finish: the helper knows which, if told what is whose.
 */
GLOBAL int append_trailer(struct __sk_buff *skb, const struct guard_scratch *scratch)
{
	const u64 flags = BPF_F_MARK_MANGLED_0 | sizeof(u16);
	const struct datagram *datagram;
	const struct trailer *trailer;
	u32 end, checksum_at;
	u16 len, before, after;

	if (!scratch)
		return false;
	datagram = &scratch->datagram;
	trailer = &scratch->claim.trailer;
	end = outgoing_end(datagram);
	if (bpf_skb_change_tail(skb, end + sizeof(*trailer), 0) ||
	    bpf_skb_store_bytes(skb, end, trailer, sizeof(*trailer), 0))
		return false;

	len = end - datagram->udp_offset;
	before = swap16(len);
	after = swap16((u16)(len + sizeof(*trailer)));
	checksum_at = datagram->udp_offset + offsetof(struct udphdr, check);
	if (!lengthen(skb, datagram->udp_offset + offsetof(struct udphdr, len), len) ||
	    bpf_l4_csum_replace(skb, checksum_at, before, after, flags | BPF_F_PSEUDO_HDR) ||
	    bpf_l4_csum_replace(skb, checksum_at, before, fold_sum((u64)after + trailer_sum(trailer, len)), flags))
		return false;

	len = end - datagram->ip_offset;
	if (datagram->ipv6)
		return lengthen(skb, datagram->ip_offset + offsetof(struct ipv6hdr, payload_len), len - IPV6_LEN);
	return lengthen(skb, datagram->ip_offset + offsetof(struct iphdr, tot_len), len) &&
	       !bpf_l3_csum_replace(skb, datagram->ip_offset + offsetof(struct iphdr, check), swap16(len),
				    swap16((u16)(len + sizeof(*trailer))), sizeof(u16));
}
