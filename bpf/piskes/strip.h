/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Takes the trailer off a datagram, and leaves it as if it never had one. */
#pragma once

#include "piskes/mac.h"
#include "piskes/parse.h"

INLINE u64 pseudo_header_sum(const struct datagram *datagram, u16 udp_len)
{
	return address_sum(&datagram->source) + address_sum(&datagram->destination) + swap16(IP_UDP) + swap16(udp_len);
}

/* Sums the whole datagram. */
GLOBAL int checksum_holds(env_t *env, struct guard_scratch *scratch)
{
	u64 len;

	if (!scratch)
		return false;
	len = scratch->datagram.payload_len + UDP_LEN;
	OPAQUE(len);
	if (len > MAX_PACKET_LEN)
		return false;
	set32(scratch->payload + len, 0);
	return frame_read_packet(env, scratch->datagram.udp_offset, scratch->payload, len) &&
	       fold_sum(scratch_sum(scratch->payload, len) + pseudo_header_sum(&scratch->datagram, len)) == 0xffff;
}

/*
 * A packet sent on this machine or its hypervisor carries only the pseudo-header's sum, left for a NIC
 * to finish, and must stay so. One finished checksum in 65,536 looks the same, hence the whole sum.
 */
INLINE u16 stripped_checksum(env_t *env, struct guard_scratch *scratch, u16 checksum)
{
	const struct datagram *datagram = &scratch->datagram;
	u16 len = datagram->payload_len + UDP_LEN;

	if (!checksum)
		return 0;
	if (unlikely(checksum == fold_sum(pseudo_header_sum(datagram, len))) && !checksum_holds(env, scratch))
		return fold_sum(pseudo_header_sum(datagram, len - sizeof(struct trailer)));
	/* The length counts twice. A sum of words that are not all zero never folds to zero. */
	return fold_sum((u64)checksum + trailer_sum(&scratch->claim.trailer, len) + swap16(2 * sizeof(struct trailer)));
}

/* It voids pointers into the frame. */
GLOBAL int strip_trailer(env_t *env, struct guard_scratch *scratch)
{
	const struct datagram *datagram;
	u16 udp_len, ip_len, checksum;
	u8 *ip, *udp;

	if (!scratch)
		return false;
	datagram = &scratch->datagram;
	udp = frame_at(env, datagram->udp_offset, UDP_LEN);
	if (unlikely(!udp))
		return false;
	checksum = stripped_checksum(env, scratch, get16(udp + 6));
	ip = frame_at(env, datagram->ip_offset, IPV4_LEN);
	udp = frame_at(env, datagram->udp_offset, UDP_LEN);
	if (unlikely(!ip || !udp))
		return false;

	udp_len = datagram->payload_len + UDP_LEN - sizeof(struct trailer);
	ip_len = datagram->udp_offset - datagram->ip_offset + udp_len;
	set16(udp + 4, swap16(udp_len));
	set16(udp + 6, checksum);
	if (datagram->ipv6) {
		set16(ip + 4, swap16((u16)(ip_len - IPV6_LEN)));
	} else {
		/* RFC 1624 */
		set16(ip + 10, ~fold_sum((u64)(u16)~get16(ip + 10) + (u16)~get16(ip + 2) + swap16(ip_len)));
		set16(ip + 2, swap16(ip_len));
	}
	return frame_trim(env, datagram->excess + sizeof(struct trailer));
}
