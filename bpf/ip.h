/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Words in a frame, IP addresses and the Internet checksum. */
#pragma once

#include "verdict.h"

#define get16(at)	 (*(const packet_u16 *)(at))
#define get32(at)	 (*(const packet_u32 *)(at))
#define get64(at)	 (*(const packet_u64 *)(at))
#define set16(at, value) (*(packet_u16 *)(at) = (value))
#define set32(at, value) (*(packet_u32 *)(at) = (value))
#define set64(at, value) (*(packet_u64 *)(at) = (value))

#define IPV4_MAPPED_PREFIX 0xffff0000ULL

INLINE struct address ipv4_address(u32 address)
{
	return (struct address){ { 0, (u64)address << 32 | IPV4_MAPPED_PREFIX } };
}

INLINE struct address ipv6_address(const u8 *at)
{
	return (struct address){ { get64(at), get64(at + 8) } };
}

INLINE bool is_ipv4(const struct address *address)
{
	return address->word[0] == 0 && (u32)address->word[1] == IPV4_MAPPED_PREFIX;
}

INLINE u64 address_difference(const struct address *a, const struct address *b)
{
	return (a->word[0] ^ b->word[0]) | (a->word[1] ^ b->word[1]);
}

enum underlay {
	ETHERTYPE_AT = 12,
	ETHERNET_LEN = 14,
	ETHERTYPE_IPV4 = 0x0800,
	ETHERTYPE_IPV6 = 0x86dd,
	ETHERTYPE_VLAN = 0x8100,
	ETHERTYPE_QINQ = 0x88a8,
	VLAN_LEN = 4,
	VLAN_ID_MASK = 0xfff,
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

/* Adding a word to itself with its halves swapped leaves their one's complement sum in the upper half. */
INLINE u16 fold_sum(u64 sum)
{
	u32 half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}

/* The prefix of a mapped IPv4 address is 0xffff, which is zero to a one's complement sum. */
INLINE u64 address_sum(const struct address *address)
{
	return (address->word[0] & 0xffffffff) + (address->word[0] >> 32) + (address->word[1] & 0xffffffff) +
	       (address->word[1] >> 32);
}

/* A sum of 32-bit words times random keys, so any two addresses are unlikely to collide. */
INLINE u64 hash_address(const struct address *address, const u64 *key)
{
	u64 hash = (address->word[1] >> 32) * key[0];

	if (!is_ipv4(address))
		hash += (u32)address->word[1] * key[1] + (address->word[0] >> 32) * key[2] +
			(u32)address->word[0] * key[3];
	return hash;
}
