/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Ethernet, IP and UDP under SCION: which link a frame came by, and new headers for the next one. */
#pragma once

#include "vlan.h"

INLINE u32 ingress_index(const struct config *config, const struct tuple *tuple)
{
	const u64 *key = config->hash_key;

	return (hash_address(&tuple->remote, key) + hash_address(&tuple->local, key + 4) +
		(tuple->remote_port | (u32)tuple->local_port << 16) * key[8]) >>
	       (64 - INGRESS_BITS);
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

/* 0 if the header's checksum is wrong, which no datagram fits into. */
INLINE u32 ipv4_payload_len(const u8 *ip)
{
	u64 sum = (u64)get32(ip) + get32(ip + 4) + get32(ip + 8) + get32(ip + 12) + get32(ip + 16);

	return likely(fold_sum(sum) == 0xffff) ? swap16(get16(ip + 2)) - IPV4_LEN : 0;
}

/* The UDP header that ends at `offset`, under an IP header with these addresses and payload length. */
INLINE enum reason parse_udp(env_t *env, const struct config *config, struct job *job, struct tuple tuple,
			     const u8 *frame, u32 tag, u32 offset, u32 ip_payload_len)
{
	const u8 *udp = frame + offset - UDP_LEN;
	u32 udp_len = swap16(get16(udp + 4));
	u32 present;

	tuple.remote_port = get16(udp);
	tuple.local_port = get16(udp + 2);
	STEP(find_link(config, &tuple, &job->verdict));
	if (unlikely(!is_links_way(config, job->verdict.from, env_device(env), tag)))
		return REASON_OTHER_DEVICE;

	present = frame_len(env) - (offset - UDP_LEN);
	if (unlikely(udp_len < UDP_LEN || udp_len > ip_payload_len || ip_payload_len > present))
		return REASON_BAD_UNDERLAY;
	job->verdict.len = udp_len - UDP_LEN;
	job->offset = offset;
	job->excess = present - udp_len;
	return REASON_NONE;
}

/* `tag_len` is a constant. The frame holds at least an IPv4 underlay. */
INLINE enum reason parse_ip(env_t *env, const struct config *config, struct job *job, const u8 *frame, u32 tag_len)
{
	const u8 *ip = frame + ETHERNET_LEN + tag_len;
	u32 tag = tag_len ? vlan_of(get32(frame + ETHERTYPE_AT)) : 0;
	u16 ethertype = get16(frame + ETHERTYPE_AT + tag_len);
	struct tuple tuple;

	if (ethertype == swap16(ETHERTYPE_IPV4)) {
		if (ip[0] != IPV4_PLAIN || ip[9] != IP_UDP || get16(ip + 6) & swap16(IPV4_FRAGMENT_BITS))
			return REASON_NOT_SCION;
		tuple = (struct tuple){ .remote = ipv4_address(get32(ip + 12)), .local = ipv4_address(get32(ip + 16)) };
		return parse_udp(env, config, job, tuple, frame, tag, UNDERLAY4_LEN + tag_len, ipv4_payload_len(ip));
	}
	if (ethertype != swap16(ETHERTYPE_IPV6) || frame + UNDERLAY6_LEN + tag_len > frame_end(env) ||
	    ip[0] >> 4 != 6 || ip[6] != IP_UDP)
		return REASON_NOT_SCION;
	tuple = (struct tuple){ .remote = ipv6_address(ip + 8), .local = ipv6_address(ip + 24) };
	if (unlikely(is_ipv4(&tuple.local)))
		return REASON_NOT_SCION;
	return parse_udp(env, config, job, tuple, frame, tag, UNDERLAY6_LEN + tag_len, swap16(get16(ip + 4)));
}

APART int parse_tagged(env_t *env, const struct config *config, struct job *job)
{
	const u8 *frame = frame_start(env);

	if (!config || !job || frame + UNDERLAY4_LEN + VLAN_LEN > frame_end(env) ||
	    !is_tag_type(get16(frame + ETHERTYPE_AT)))
		return REASON_NOT_SCION;
	return parse_ip(env, config, job, frame, VLAN_LEN);
}

/*
 * Fragments, IP options, extension headers and a second tag are left to the kernel, as is a link's
 * traffic on a device or VLAN that it should not use. What the kernel and its firewall then deliver
 * to the agent's sockets goes through the pipeline there.
 */
INLINE enum reason parse_underlay(env_t *env, const struct config *config, struct job *job)
{
	const u8 *frame = frame_start(env);
	u16 ethertype;

	if (unlikely(frame + UNDERLAY4_LEN > frame_end(env)))
		return REASON_NOT_SCION;
	ethertype = get16(frame + ETHERTYPE_AT);
	if (unlikely(ethertype != swap16(ETHERTYPE_IPV4) && ethertype != swap16(ETHERTYPE_IPV6)))
		return parse_tagged(env, config, job);
	return parse_ip(env, config, job, frame, 0);
}

INLINE u32 host_bucket(const struct config *config, const struct address *address)
{
	return hash_address(address, config->hash_key) >> (64 - HOST_BUCKET_BITS);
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
	bool tagged = offset != UNDERLAY4_LEN && offset != UNDERLAY6_LEN, ipv4 = offset < UNDERLAY6_LEN;
	u8 *ip = frame_start(env) + ETHERNET_LEN + (tagged ? VLAN_LEN : 0), *udp;
	struct address source, destination;
	struct scratch *scratch;
	u64 pseudo_header;
	u64 tail = len;

	OPAQUE(ip);
	if (ip + IPV6_LEN + UDP_LEN > frame_end(env))
		return 0;
	source = ipv4 ? ipv4_address(get32(ip + 12)) : ipv6_address(ip + 8);
	destination = ipv4 ? ipv4_address(get32(ip + 16)) : ipv6_address(ip + 24);
	udp = ipv4 ? ip + IPV4_LEN : ip + IPV6_LEN;
	pseudo_header = address_sum(&source) + address_sum(&destination) + swap16(IP_UDP) + get16(udp + 4);
	if (get16(udp + 6) != 0 && get16(udp + 6) != fold_sum(pseudo_header))
		return fold_sum((u16)~fold_sum(pseudo_header + get32(udp) + get32(udp + 4)) + change);

	scratch = env_scratch(env);
	OPAQUE(tail);
	if (!scratch || tail > MAX_PACKET_LEN)
		return 0;
	set32(scratch->packet + tail, 0);
	return frame_read_packet(env, offset, scratch->packet, len) ? fold_sum(scratch_sum(scratch->packet, len)) : 0;
}

/* Fits the frame to the new headers, and cuts off what follows the datagram: nobody paid for it. */
INLINE bool start_frame(env_t *env, const struct job *job, const struct next_hop *next_hop, u32 underlay_len,
			u8 **frame)
{
	if (unlikely(job->excess | (job->offset ^ underlay_len)) &&
	    !(frame_trim(env, job->excess) && frame_move_start(env, (int)job->offset - (int)underlay_len)))
		return false;
	*frame = frame_start(env);
	if (unlikely(*frame + underlay_len > frame_end(env)))
		return false;
	set64(*frame, get64(next_hop->macs));
	set32(*frame + 8, get32(next_hop->macs + 8));
	return true;
}

INLINE void write_udp(u8 *udp, const struct tuple *tuple, u32 len, u16 checksum)
{
	set16(udp, tuple->local_port);
	set16(udp + 2, tuple->remote_port);
	set16(udp + 4, swap16((u16)len));
	set16(udp + 6, checksum);
}

/* The UDP checksum is left out, as RFC 768 allows: SCION's upper layers have their own. */
INLINE bool write_ipv4(env_t *env, const struct job *job, const struct next_hop *next_hop, const struct tuple *tuple,
		       u32 tos)
{
	u32 udp_len = job->verdict.len + UDP_LEN;
	u32 first, second = swap32(IPV4_DONT_FRAGMENT), third = HOP_LIMIT | IP_UDP << 8;
	u32 source, destination;
	u8 *frame, *ip;

	if (!start_frame(env, job, next_hop, UNDERLAY4_LEN, &frame))
		return false;
	ip = frame + ETHERNET_LEN;
	first = swap32(IPV4_PLAIN << 24 | tos << 16 | (udp_len + IPV4_LEN));
	source = tuple->local.word[1] >> 32;
	destination = tuple->remote.word[1] >> 32;
	set16(frame + ETHERTYPE_AT, swap16(ETHERTYPE_IPV4));
	set32(ip, first);
	set32(ip + 4, second);
	set32(ip + 8, third | (u32)(u16)~fold_sum((u64)first + second + third + source + destination) << 16);
	set32(ip + 12, source);
	set32(ip + 16, destination);
	write_udp(ip + IPV4_LEN, tuple, udp_len, 0);
	return true;
}

INLINE bool write_ipv6(env_t *env, const struct job *job, const struct next_hop *next_hop, const struct tuple *tuple,
		       u32 tos)
{
	u32 udp_len = job->verdict.len + UDP_LEN;
	u64 sum = packet_sum(env, job->offset, job->verdict.len, job->change);
	u16 checksum = ~fold_sum(sum + address_sum(&tuple->local) + address_sum(&tuple->remote) + tuple->local_port +
				 tuple->remote_port + swap16(IP_UDP) + 2ULL * swap16((u16)udp_len));
	u8 *frame, *ip;

	if (!start_frame(env, job, next_hop, UNDERLAY6_LEN, &frame))
		return false;
	ip = frame + ETHERNET_LEN;
	set16(frame + ETHERTYPE_AT, swap16(ETHERTYPE_IPV6));
	set32(ip, swap32(6U << 28 | tos << 20));
	set32(ip + 4, swap32(udp_len << 16 | IP_UDP << 8 | HOP_LIMIT));
	set64(ip + 8, tuple->local.word[0]);
	set64(ip + 16, tuple->local.word[1]);
	set64(ip + 24, tuple->remote.word[0]);
	set64(ip + 32, tuple->remote.word[1]);
	write_udp(ip + IPV6_LEN, tuple, udp_len, checksum ? checksum : 0xffff);
	return true;
}

INLINE bool rewrite_underlay(env_t *env, const struct config *config, struct job *job, const struct next_hop *next_hop)
{
	const struct link *to = &config->links[job->verdict.to];
	const struct tuple *tuple = &to->tuple;
	u32 tos = job->verdict.priority * config->priority_tos;

	if (job->verdict.to == INTERNAL_LINK) {
		job->to_host =
			(struct tuple){ job->verdict.host, tuple->local, job->verdict.host_port, tuple->local_port, 0 };
		tuple = &job->to_host;
	}
	if (!(to->ipv6 ? write_ipv6(env, job, next_hop, tuple, tos) : write_ipv4(env, job, next_hop, tuple, tos)))
		return false;
	return likely(!next_hop->tag) || push_tag(env, next_hop);
}
