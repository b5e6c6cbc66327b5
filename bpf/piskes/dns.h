/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the guard knows of DNS: which queries are the proxy's to verify, and the truncated reply. */
#pragma once

#include "../ip.h"
#include "tables.h"

enum dns {
	DNS_HEADER_LEN = 12,
	DNS_FLAGS_AT = 2,
	DNS_COUNTS_AT = 4,
	DNS_RESPONSE = 0x8000,
	DNS_OPCODE = 0x7800,
	DNS_TRUNCATED = 0x0200,
	DNS_ECHOED_FLAGS = 0x0110, /* recursion desired, checking disabled */
	DNS_MAX_LABEL = 63,
	DNS_MAX_NAME = 255,
	DNS_TYPE_AND_CLASS_LEN = 4,
	DNS_OPT = 41,
	DNS_OPT_LEN = 11,
	DNS_OPT_DNSSEC_OK = 0x80,
	DNS_PAYLOAD_SIZE = 1232,
	DNS_MAX_REPLY = DNS_HEADER_LEN + DNS_MAX_NAME + DNS_TYPE_AND_CLASS_LEN + DNS_OPT_LEN,
	DNS_OPTION_CODE = 65401,
	DNS_OPTION_LEN = 28,

	DNS_MAC_LEN = 6,
	DNS_MAX_OFFSET = 511,
};

/*
 * The proxy applies this very test (Stamp::read), and verifies or drops whatever meets it. So nothing
 * that is spared the policy for unsigned traffic here reaches the name server unsigned.
 * The AS that the option claims goes into the claim, where a trailer's would be.
 */
GLOBAL int dns_has_option(env_t *env, struct guard_scratch *scratch)
{
	u16 word[5];
	u32 len;

	if (!scratch)
		return false;
	len = scratch->datagram.payload_len;
	if (len < DNS_HEADER_LEN + DNS_OPTION_LEN ||
	    !frame_read(env, scratch->datagram.udp_offset + UDP_LEN + len - DNS_OPTION_LEN, word, sizeof(word)) ||
	    word[0] != swap16(DNS_OPTION_CODE) || word[1] != swap16(DNS_OPTION_LEN - 4) || swap16(word[2]) != len)
		return false;
	scratch->claim.trailer.client_as = word[3] | (u32)word[4] << 16;
	return true;
}

/* The length of the header and the first question, or 0 if they are not whole. A question has no pointer. */
GLOBAL u32 dns_question_end(env_t *env, u32 payload_at, u32 len)
{
	u32 at = DNS_HEADER_LEN;

	for (u32 labels = 0; labels <= DNS_MAX_NAME / 2; labels++) {
		u8 label;

		if (!frame_read(env, payload_at + at, &label, 1) || label > DNS_MAX_LABEL)
			return 0;
		at += 1 + label;
		if (!label)
			return at <= DNS_HEADER_LEN + DNS_MAX_NAME && at + DNS_TYPE_AND_CLASS_LEN <= len
				       ? at + DNS_TYPE_AND_CLASS_LEN
				       : 0;
	}
	return 0;
}

/* The one's complement sum of `len` bytes of the frame: at most a reply and the headers before it. */
GLOBAL u32 dns_sum(env_t *env, u32 at, u32 len)
{
	u32 sum = 0;
	u8 last = 0;

	for (u32 done = 0; done < IPV6_LEN + UDP_LEN + DNS_MAX_REPLY && done + 2 <= len; done += 2) {
		u16 word = 0;

		frame_read(env, at + done, &word, sizeof(word));
		sum += word;
	}
	if (len & 1)
		frame_read(env, at + len - 1, &last, 1);
	return sum + last;
}

/* Points to `size` bytes of the frame, or is NULL. */
INLINE u8 *dns_bytes(env_t *env, u64 offset, u32 size)
{
	u8 *at;

	OPAQUE(offset);
	if (offset > DNS_MAX_OFFSET)
		return NULL;
	at = frame_start(env) + offset;
	OPAQUE(at);
	return at + size <= frame_end(env) ? at : NULL;
}

/* Exchanges `len` bytes with as many after them. */
INLINE void dns_exchange(u8 *at, u32 len)
{
#pragma unroll
	for (u32 done = 0; done < len; done += 2) {
		u16 first = *(packet_u16 *)(at + done);

		*(packet_u16 *)(at + done) = *(packet_u16 *)(at + len + done);
		*(packet_u16 *)(at + len + done) = first;
	}
}

/* Empties the OPT record at `offset`, if one is there: a reply without it says that EDNS is unknown. */
GLOBAL int dns_answer_opt(env_t *env, u32 offset)
{
	u8 *opt = dns_bytes(env, offset, DNS_OPT_LEN);

	if (!opt || opt[0] || opt[1] || opt[2] != DNS_OPT)
		return false;
	opt[3] = DNS_PAYLOAD_SIZE >> 8;
	opt[4] = DNS_PAYLOAD_SIZE & 0xff;
	opt[5] = opt[6] = opt[8] = opt[9] = opt[10] = 0;
	opt[7] &= DNS_OPT_DNSSEC_OK;
	return true;
}

/* Writes the reply over the query and returns its length, or returns 0 and changes nothing. */
GLOBAL u32 dns_write_reply(env_t *env, u32 payload_at, u32 len)
{
	u32 end = dns_question_end(env, payload_at, len);
	u8 *header = dns_bytes(env, payload_at, DNS_HEADER_LEN);
	packet_u16 *flags, *counts;

	if (!end || !header)
		return 0;
	flags = (packet_u16 *)(header + DNS_FLAGS_AT);
	counts = (packet_u16 *)(header + DNS_COUNTS_AT);
	/* Answering a response would let two servers keep each other busy. */
	if (*flags & swap16(DNS_RESPONSE | DNS_OPCODE) || counts[0] != swap16(1) || counts[1] || counts[2])
		return 0;
	*flags = (*flags & swap16(DNS_ECHOED_FLAGS)) | swap16(DNS_RESPONSE | DNS_TRUNCATED);
	if (!counts[3])
		return end;
	counts[3] = swap16(1);
	if (end + DNS_OPT_LEN <= len && dns_answer_opt(env, payload_at + end))
		return end + DNS_OPT_LEN;
	header = dns_bytes(env, payload_at, DNS_HEADER_LEN);
	if (header)
		*(packet_u16 *)(header + DNS_HEADER_LEN - 2) = 0;
	return end;
}

GLOBAL int dns_return_ipv4(env_t *env, u32 ip_at, u32 udp_len)
{
	u8 *ip = dns_bytes(env, ip_at, IPV4_LEN);

	if (!ip)
		return false;
	ip[1] = 0;
	*(packet_u16 *)(ip + 2) = swap16((u16)(IPV4_LEN + udp_len));
	ip[8] = HOP_LIMIT;
	*(packet_u16 *)(ip + 10) = 0;
	dns_exchange(ip + 12, 4);
	*(packet_u16 *)(ip + 10) = ~fold_sum(dns_sum(env, ip_at, IPV4_LEN));
	return true;
}

GLOBAL int dns_return_ipv6(env_t *env, u32 ip_at, u32 udp_len)
{
	u8 *ip = dns_bytes(env, ip_at, IPV6_LEN);

	if (!ip)
		return false;
	*(packet_u16 *)ip = 6 << 4;
	*(packet_u16 *)(ip + 2) = 0;
	*(packet_u16 *)(ip + 4) = swap16((u16)udp_len);
	ip[7] = HOP_LIMIT;
	dns_exchange(ip + 8, 16);
	return true;
}

/* The two addresses, `addresses_len` bytes in all, lie just before the UDP header. */
GLOBAL int dns_return_udp(env_t *env, u32 udp_at, u32 udp_len, u32 addresses_len)
{
	packet_u16 *udp = (packet_u16 *)dns_bytes(env, udp_at, UDP_LEN);
	u16 checksum;

	if (!udp)
		return false;
	dns_exchange((u8 *)udp, 2);
	udp[2] = swap16((u16)udp_len);
	udp[3] = 0;
	checksum = ~fold_sum(dns_sum(env, udp_at - addresses_len, addresses_len + udp_len) + swap16(IP_UDP) +
			     swap16((u16)udp_len));
	udp[3] = checksum ? checksum : 0xffff;
	return true;
}

/*
 * Turns a query into a truncated reply, which sends a real resolver to TCP and is no larger than the
 * query. Returns 0 for what is not a plain query under plain headers. It voids pointers into the frame.
 */
GLOBAL int dns_truncate(env_t *env, struct guard_scratch *scratch)
{
	u32 ip_at, udp_at, udp_len;
	u8 *frame;
	bool ipv6;

	if (!scratch)
		return false;
	ip_at = scratch->datagram.ip_offset;
	udp_at = scratch->datagram.udp_offset;
	ipv6 = scratch->datagram.ipv6;
	if (udp_at - ip_at != (ipv6 ? IPV6_LEN : IPV4_LEN))
		return false;
	udp_len = UDP_LEN + dns_write_reply(env, udp_at + UDP_LEN, scratch->datagram.payload_len);
	if (udp_len == UDP_LEN ||
	    !(ipv6 ? dns_return_ipv6(env, ip_at, udp_len) : dns_return_ipv4(env, ip_at, udp_len)) ||
	    !dns_return_udp(env, udp_at, udp_len, ipv6 ? 32 : 8))
		return false;
	frame = dns_bytes(env, 0, 2 * DNS_MAC_LEN);
	if (!frame)
		return false;
	dns_exchange(frame, DNS_MAC_LEN);
	return frame_trim(env, frame_len(env) - (udp_at + udp_len));
}
