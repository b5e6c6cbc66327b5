/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Ethernet, IP and UDP under SCION: which link a frame came by, and new headers for the next one. */
#pragma once

#include "packet.h"

enum underlay {
	ETHERTYPE_AT = 12,
	ETHERNET_LEN = 14,
	ETHERTYPE_IPV4 = 0x0800,
	ETHERTYPE_IPV6 = 0x86dd,
	IPV4_LEN = 20,
	IPV4_PLAIN = 0x45, /* version 4, no options */
	IPV4_DONT_FRAGMENT = 0x4000,
	IPV4_FRAGMENT_BITS = 0x3fff,
	IPV6_LEN = 40,
	IP_UDP = 17,
	HOP_LIMIT = 64,
	UDP_LEN = 8,
	UNDERLAY4_LEN = ETHERNET_LEN + IPV4_LEN + UDP_LEN,
	UNDERLAY6_LEN = ETHERNET_LEN + IPV6_LEN + UDP_LEN,
};

INLINE u16 fold_sum(u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

/* The prefix of a mapped IPv4 address is 0xffff, which is zero to a one's complement sum. */
INLINE u64 address_sum(const struct address *address)
{
	return (address->word[0] & 0xffffffff) + (address->word[0] >> 32) + (address->word[1] & 0xffffffff) +
	       (address->word[1] >> 32);
}

INLINE u32 ingress_index(const struct config *config, const struct tuple *tuple)
{
	const u64 *key = config->hash_key;
	u64 hash = (tuple->remote.word[0] ^ tuple->remote.word[0] >> 32) * key[0] +
		   (tuple->remote.word[1] ^ tuple->remote.word[1] >> 32) * key[1] +
		   (tuple->local.word[1] ^ tuple->local.word[1] >> 32) * key[2] +
		   (tuple->local.word[0] ^ tuple->local.word[0] >> 32) * key[3] +
		   (tuple->remote_port | (u64)tuple->local_port << 16) * key[4];

	return hash >> (64 - INGRESS_BITS);
}

INLINE bool is_addressed_to(const struct link *link, const struct tuple *tuple)
{
	return link->tuple.local_port == tuple->local_port && !address_difference(&link->tuple.local, &tuple->local);
}

/* A link with one neighbour is known by both ends; the internal link takes the rest of its port. */
INLINE enum reason find_link(const struct config *config, const struct tuple *tuple, struct verdict *verdict)
{
	u8 slot = config->ingress[ingress_index(config, tuple)];
	const struct link *link = &config->links[slot];

	if (!is_addressed_to(link, tuple) || link->tuple.remote_port != tuple->remote_port ||
	    address_difference(&link->tuple.remote, &tuple->remote)) {
		slot = INTERNAL_LINK;
		link = &config->links[INTERNAL_LINK];
		if (!is_addressed_to(link, tuple))
			return REASON_NOT_SCION;
	}
	verdict->from = slot;
	verdict->source = tuple->remote;
	verdict->source_port = tuple->remote_port;
	return REASON_NONE;
}

/*
 * Fragments, IP options and extension headers are left to the kernel, as is a link's traffic on a
 * device that it should not use. What the kernel and its firewall then deliver to the agent's
 * sockets goes through the pipeline there.
 */
INLINE enum reason parse_underlay(env_t *env, const struct config *config, struct job *job)
{
	u8 *frame = frame_start(env), *ip = frame + ETHERNET_LEN, *udp;
	u32 ip_payload_len, udp_len;
	struct tuple tuple;
	bool intact = true;

	if (unlikely(frame + UNDERLAY4_LEN > frame_end(env)))
		return REASON_NOT_SCION;
	if (get16(frame + ETHERTYPE_AT) == swap16(ETHERTYPE_IPV4)) {
		if (ip[0] != IPV4_PLAIN || ip[9] != IP_UDP || get16(ip + 6) & swap16(IPV4_FRAGMENT_BITS))
			return REASON_NOT_SCION;
		intact = fold_sum((u64)get32(ip) + get32(ip + 4) + get32(ip + 8) + get32(ip + 12) + get32(ip + 16)) ==
			 0xffff;
		ip_payload_len = swap16(get16(ip + 2)) - IPV4_LEN;
		tuple.remote = ipv4_address(get32(ip + 12));
		tuple.local = ipv4_address(get32(ip + 16));
		job->offset = UNDERLAY4_LEN;
	} else if (get16(frame + ETHERTYPE_AT) == swap16(ETHERTYPE_IPV6)) {
		if (frame + UNDERLAY6_LEN > frame_end(env) || ip[0] >> 4 != 6 || ip[6] != IP_UDP)
			return REASON_NOT_SCION;
		ip_payload_len = swap16(get16(ip + 4));
		tuple.remote = ipv6_address(ip + 8);
		tuple.local = ipv6_address(ip + 24);
		if (unlikely(is_ipv4(&tuple.local)))
			return REASON_NOT_SCION;
		job->offset = UNDERLAY6_LEN;
	} else {
		return REASON_NOT_SCION;
	}
	udp = frame + job->offset - UDP_LEN;
	tuple.remote_port = get16(udp);
	tuple.local_port = get16(udp + 2);
	STEP(find_link(config, &tuple, &job->verdict));
	if (unlikely(config->links[job->verdict.from].device != env_device(env)))
		return REASON_OTHER_DEVICE;

	udp_len = swap16(get16(udp + 4));
	if (unlikely(!intact || udp_len < UDP_LEN || udp_len > ip_payload_len ||
		     ip_payload_len > frame_len(env) - (job->offset - UDP_LEN)))
		return REASON_BAD_UNDERLAY;
	job->verdict.len = udp_len - UDP_LEN;
	return REASON_NONE;
}

INLINE u32 host_bucket(const struct config *config, const struct address *address)
{
	return ((address->word[0] ^ address->word[0] >> 32) * config->hash_key[0] +
		(address->word[1] ^ address->word[1] >> 32) * config->hash_key[1]) >>
	       (64 - HOST_BUCKET_BITS);
}

/* The internal link's own next hop is never resolved, so it stands for an unknown host's. */
INLINE const struct next_hop *find_next_hop(const struct config *config, const struct verdict *verdict)
{
	if (verdict->to == INTERNAL_LINK) {
		const struct host *bucket = config->hosts[host_bucket(config, &verdict->host)];

#pragma unroll
		for (u32 way = 0; way < HOST_WAYS; way++)
			if (!address_difference(&bucket[way].address, &verdict->host))
				return &bucket[way].next_hop;
	}
	return &config->links[verdict->to].next_hop;
}

/*
 * The sum of the SCION packet as it is now, for an IPv6 checksum. It follows from the old checksum
 * and our changes, unless there was none: IPv4 allows zero, and a packet sent on this machine or
 * its hypervisor carries only the pseudo-header's sum, left for a NIC to finish.
 */
GLOBAL u32 packet_sum(env_t *env, u32 offset, u32 len, u64 change)
{
	u8 *frame = frame_start(env), *ip = frame + ETHERNET_LEN, *udp;
	struct address source, destination;
	struct scratch *scratch;
	u64 pseudo_header;
	u64 tail = len;

	if (frame + UNDERLAY6_LEN > frame_end(env))
		return 0;
	source = offset == UNDERLAY4_LEN ? ipv4_address(get32(ip + 12)) : ipv6_address(ip + 8);
	destination = offset == UNDERLAY4_LEN ? ipv4_address(get32(ip + 16)) : ipv6_address(ip + 24);
	udp = offset == UNDERLAY4_LEN ? ip + IPV4_LEN : ip + IPV6_LEN;
	pseudo_header = address_sum(&source) + address_sum(&destination) + swap16(IP_UDP) + get16(udp + 4);
	if (get16(udp + 6) != 0 && get16(udp + 6) != fold_sum(pseudo_header))
		return fold_sum((u16)~fold_sum(pseudo_header + get32(udp) + get32(udp + 4)) + change);

	scratch = env_scratch(env);
	OPAQUE(tail);
	if (!scratch || tail > MAX_PACKET_LEN)
		return 0;
	set32(scratch->packet + tail, 0);
	return frame_read_packet(env, offset, scratch, len) ? fold_sum(scratch_sum(scratch, len)) : 0;
}

INLINE void write_ipv4(u8 *ip, const struct tuple *tuple, u32 udp_len, u32 tos)
{
	u32 first = IPV4_PLAIN | tos << 8 | (u32)swap16((u16)(udp_len + IPV4_LEN)) << 16;
	u32 second = swap32(IPV4_DONT_FRAGMENT), third = HOP_LIMIT | IP_UDP << 8;
	u32 source = tuple->local.word[1] >> 32, destination = tuple->remote.word[1] >> 32;

	set32(ip, first);
	set32(ip + 4, second);
	set32(ip + 8, third | (u32)(u16)~fold_sum((u64)first + second + third + source + destination) << 16);
	set32(ip + 12, source);
	set32(ip + 16, destination);
}

INLINE void write_ipv6(u8 *ip, const struct tuple *tuple, u32 udp_len, u32 tos)
{
	set32(ip, swap32(6U << 28 | tos << 20));
	set32(ip + 4, swap32(udp_len << 16 | IP_UDP << 8 | HOP_LIMIT));
	set64(ip + 8, tuple->local.word[0]);
	set64(ip + 16, tuple->local.word[1]);
	set64(ip + 24, tuple->remote.word[0]);
	set64(ip + 32, tuple->remote.word[1]);
}

/* Fits the frame to the new headers, and cuts off what follows the datagram: nobody paid for it. */
INLINE bool resize_frame(env_t *env, const struct job *job, u32 underlay_len)
{
	u32 excess = frame_len(env) - job->offset - job->verdict.len;

	return (likely(excess == 0) || frame_trim(env, excess)) &&
	       (likely(underlay_len == job->offset) || frame_move_start(env, (int)job->offset - (int)underlay_len));
}

/* Over IPv4 the UDP checksum is left out, as RFC 768 allows: SCION's upper layers have their own. */
INLINE bool rewrite_underlay(env_t *env, const struct config *config, const struct job *job,
			     const struct next_hop *next_hop)
{
	const struct link *to = &config->links[job->verdict.to];
	u32 tos = job->verdict.priority ? config->priority_tos : 0;
	u32 udp_len = job->verdict.len + UDP_LEN;
	struct tuple tuple = to->tuple;
	u16 checksum = 0;
	u8 *frame, *udp;

	if (job->verdict.to == INTERNAL_LINK) {
		tuple.remote = job->verdict.host;
		tuple.remote_port = job->verdict.host_port;
	}
	if (to->ipv6) {
		checksum = ~fold_sum(packet_sum(env, job->offset, job->verdict.len, job->change) +
				     address_sum(&tuple.local) + address_sum(&tuple.remote) + tuple.local_port +
				     tuple.remote_port + swap16(IP_UDP) + 2ULL * swap16((u16)udp_len));
		checksum = checksum ? checksum : 0xffff;
	}
	if (unlikely(!resize_frame(env, job, to->ipv6 ? UNDERLAY6_LEN : UNDERLAY4_LEN)))
		return false;

	frame = frame_start(env);
	if (unlikely(frame + UNDERLAY6_LEN > frame_end(env)))
		return false;
	set64(frame, get64(next_hop->macs));
	set32(frame + 8, get32(next_hop->macs + 8));
	if (to->ipv6) {
		set16(frame + ETHERTYPE_AT, swap16(ETHERTYPE_IPV6));
		write_ipv6(frame + ETHERNET_LEN, &tuple, udp_len, tos);
		udp = frame + ETHERNET_LEN + IPV6_LEN;
	} else {
		set16(frame + ETHERTYPE_AT, swap16(ETHERTYPE_IPV4));
		write_ipv4(frame + ETHERNET_LEN, &tuple, udp_len, tos);
		udp = frame + ETHERNET_LEN + IPV4_LEN;
	}
	set32(udp, tuple.local_port | (u32)tuple.remote_port << 16);
	set32(udp + 4, swap16((u16)udp_len) | (u32)checksum << 16);
	return true;
}
