/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Finds the UDP header wherever the kernel would: behind VLAN tags, IP options and extension headers. */
#pragma once

#include "ip.h"
#include "piskes/tables.h"

enum parsing {
	ETHERTYPE_OLD_QINQ = 0x9100, /* not to Linux, but to a switch behind a middlebox */
	MAX_VLAN_TAGS = 4,
	IPV4_MORE_FRAGMENTS = 0x2000,
	IPV4_FRAGMENT_OFFSET = 0x1fff,
	IPV6_MORE_FRAGMENTS = 1,
	IPV6_FRAGMENT_OFFSET = 0xfff8,
	IP_HOP_BY_HOP = 0,
	IP_ROUTING = 43,
	IP_FRAGMENT = 44,
	IP_AUTHENTICATION = 51,
	IP_DESTINATION_OPTIONS = 60,
	MAX_EXTENSION_HEADERS = 8,
	MAX_DIRECT_OFFSET = 1023,
};

enum found {
	FOUND_OTHER, /* no UDP header is in it, and the kernel will find none */
	FOUND_UDP,
	FOUND_ADDRESSES, /* the rest is out of reach */
	FOUND_NOTHING,	 /* too many VLAN tags, which the kernel strips without limit if they are zero */
};

/* Points to `size` bytes in the frame's first buffer, or is NULL. */
INLINE u8 *frame_at(env_t *env, u64 offset, u32 size)
{
	u8 *at;

	OPAQUE(offset);
	if (unlikely(offset > MAX_DIRECT_OFFSET))
		return NULL;
	at = frame_start(env) + offset;
	OPAQUE(at);
	return likely(at + size <= frame_end(env)) ? at : NULL;
}

/* Copies whole words from anywhere in the frame. */
INLINE bool frame_peek(env_t *env, u32 offset, void *to, u32 size)
{
	const u8 *at = frame_at(env, offset, size);

	if (unlikely(!at))
		return frame_read(env, offset, to, size);
#pragma unroll
	for (u32 done = 0; done + 8 <= size; done += 8)
		set64((u8 *)to + done, get64(at + done));
	if (size % 8)
		set32((u8 *)to + size - 4, get32(at + size - 4));
	return true;
}

/* `end` is where the IP packet says that it ends. What lies past it is padding, and could be a decoy. */
INLINE enum found parse_udp_header(env_t *env, struct datagram *datagram, u32 end)
{
	u32 offset = datagram->udp_offset, present = frame_len(env), len;
	u64 udp;

	if (unlikely(offset + UDP_LEN > end || !frame_peek(env, offset, &udp, UDP_LEN)))
		return FOUND_ADDRESSES;
	datagram->source_port = udp;
	datagram->destination_port = udp >> 16;
	len = swap16((u16)(udp >> 32));
	if (unlikely(datagram->fragment))
		return FOUND_UDP;
	if (unlikely(len < UDP_LEN || offset + len > end || end > present)) {
		datagram->malformed = true;
		return FOUND_UDP;
	}
	datagram->payload_len = len - UDP_LEN;
	datagram->excess = present - offset - len;
	return FOUND_UDP;
}

INLINE enum found parse_ipv4(env_t *env, struct datagram *datagram)
{
	u8 ip[IPV4_LEN + 4] __attribute__((aligned(8))) = { 0 };
	u32 offset = datagram->ip_offset, header_len;

	if (unlikely(!frame_peek(env, offset, ip, IPV4_LEN)))
		return FOUND_OTHER;
	header_len = (ip[0] & 0xf) * 4;
	if (ip[9] != IP_UDP || ip[0] >> 4 != 4 || header_len < IPV4_LEN || get16(ip + 6) & swap16(IPV4_FRAGMENT_OFFSET))
		return FOUND_OTHER;
	datagram->source = ipv4_address(get32(ip + 12));
	datagram->destination = ipv4_address(get32(ip + 16));
	datagram->fragment = ip[6] & IPV4_MORE_FRAGMENTS >> 8 ? 1 : 0;
	datagram->udp_offset = offset + header_len;
	return parse_udp_header(env, datagram, offset + swap16(get16(ip + 2)));
}

/* Moves datagram->udp_offset past the extension headers, of which the first is of type `next`. */
GLOBAL int skip_extensions(env_t *env, struct datagram *datagram, u32 next, u32 end)
{
	if (!datagram)
		return FOUND_OTHER;
	for (u32 skipped = 0; next != IP_UDP; skipped++) {
		u8 header[4] __attribute__((aligned(4)));

		if (next != IP_HOP_BY_HOP && next != IP_ROUTING && next != IP_FRAGMENT && next != IP_AUTHENTICATION &&
		    next != IP_DESTINATION_OPTIONS)
			return FOUND_OTHER;
		FORGET();
		if (skipped == MAX_EXTENSION_HEADERS || datagram->udp_offset + 8U > end ||
		    !frame_read(env, datagram->udp_offset, header, sizeof(header)))
			return FOUND_ADDRESSES;
		if (next == IP_FRAGMENT) {
			if (get16(header + 2) & swap16(IPV6_FRAGMENT_OFFSET))
				return FOUND_OTHER;
			datagram->fragment |= header[3] & IPV6_MORE_FRAGMENTS;
			datagram->udp_offset += 8;
		} else {
			datagram->udp_offset += next == IP_AUTHENTICATION ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
		}
		next = header[0];
	}
	return FOUND_UDP;
}

INLINE enum found parse_ipv6(env_t *env, struct datagram *datagram)
{
	u8 ip[IPV6_LEN] __attribute__((aligned(8))) = { 0 };
	u32 offset = datagram->ip_offset, end;

	if (unlikely(!frame_peek(env, offset, ip, IPV6_LEN) || ip[0] >> 4 != 6))
		return FOUND_OTHER;
	datagram->ipv6 = true;
	datagram->source = ipv6_address(ip + 8);
	datagram->destination = ipv6_address(ip + 24);
	/* A socket for both families would take such a source for the IPv4 host. */
	datagram->malformed = is_ipv4(&datagram->source) || is_ipv4(&datagram->destination);
	datagram->udp_offset = offset + IPV6_LEN;
	end = offset + IPV6_LEN + swap16(get16(ip + 4));
	if (unlikely(ip[6] != IP_UDP)) {
		/* A jumbogram, as large TCP packets are inside the kernel, has its length in an option. */
		enum found found = skip_extensions(env, datagram, ip[6], get16(ip + 4) ? end : frame_len(env));

		if (found != FOUND_UDP)
			return found;
	}
	return parse_udp_header(env, datagram, end);
}

GLOBAL int parse_datagram(env_t *env, struct datagram *datagram)
{
	if (!datagram)
		return FOUND_OTHER;
	*datagram = (struct datagram){ .ip_offset = ETHERNET_LEN };
	for (u32 tags = 0; tags <= MAX_VLAN_TAGS; tags++) {
		u32 last_word;
		u16 type;

		FORGET();
		if (unlikely(!frame_peek(env, datagram->ip_offset - sizeof(last_word), &last_word, sizeof(last_word))))
			return FOUND_OTHER;
		type = last_word >> 16;
		if (type == swap16(ETHERTYPE_IPV4))
			return parse_ipv4(env, datagram);
		if (type == swap16(ETHERTYPE_IPV6))
			return parse_ipv6(env, datagram);
		if (type != swap16(ETHERTYPE_VLAN) && type != swap16(ETHERTYPE_QINQ) &&
		    type != swap16(ETHERTYPE_OLD_QINQ))
			return FOUND_OTHER;
		datagram->ip_offset += VLAN_LEN;
	}
	return FOUND_NOTHING;
}
