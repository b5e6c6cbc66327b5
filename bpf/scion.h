/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The SCION common, address and extension headers. */
#pragma once

#include "packet.h"

enum common_header {
	NEXT_HEADER_AT = 4,
	HEADER_LEN_AT = 5,
	PAYLOAD_LEN_AT = 6,
	PATH_TYPE_AT = 8,
	ADDRESS_TYPES_AT = 9,
	DESTINATION_AS_AT = 12,
	SOURCE_AS_AT = 20,
	HOSTS_AT = 28,
	SHORTEST_HEADER = HOSTS_AT + 2 * LINE,
};

enum protocol {
	PROTOCOL_TCP = 6,
	PROTOCOL_UDP = 17,
	PROTOCOL_HOP_BY_HOP = 200,
	PROTOCOL_END_TO_END = 201,
	PROTOCOL_SCMP = 202,
	PROTOCOL_BFD = 203,
	PROTOCOL_EXPERIMENT = 253,
	PROTOCOL_EXPERIMENT2 = 254,
};

enum path_type {
	PATH_EMPTY = 0,
	PATH_STANDARD = 1,
	PATH_ONE_HOP = 2,
	PATH_EPIC = 3,
	PATH_HUMMINGBIRD = 5,
};

enum host_type {
	HOST_IPV4 = 0,
	HOST_IPV6 = 3,
	HOST_SERVICE = 4,
};

#define STUN_COOKIE 0x2112a442U

INLINE u32 destination_type(const struct packet *p)
{
	return p->scion[ADDRESS_TYPES_AT] >> 4;
}

INLINE u32 source_type(const struct packet *p)
{
	return p->scion[ADDRESS_TYPES_AT] & 0xf;
}

INLINE u32 host_len(u32 type)
{
	return ((type & 3) + 1) * LINE;
}

INLINE u32 payload_len(const struct packet *p)
{
	return swap16(get16(p->scion + PAYLOAD_LEN_AT));
}

INLINE bool destination_is_local(const struct packet *p)
{
	return get64(p->scion + DESTINATION_AS_AT) == p->config->isd_as;
}

INLINE bool source_is_local(const struct packet *p)
{
	return get64(p->scion + SOURCE_AS_AT) == p->config->isd_as;
}

INLINE bool is_extension(u32 protocol)
{
	return protocol == PROTOCOL_HOP_BY_HOP || protocol == PROTOCOL_END_TO_END;
}

/*
 * Steps over the extension headers that start at `offset` in the frame: at most one of each, in
 * order. Returns the upper layer's offset << 8 | its protocol, or a negative number.
 */
GLOBAL int skip_extensions(env_t *env, u32 protocol, u32 offset, u32 end)
{
#pragma unroll
	for (u32 expected = PROTOCOL_HOP_BY_HOP; expected <= PROTOCOL_END_TO_END; expected++) {
		u8 header[2] = { 0 };

		if (protocol != expected)
			continue;
		if (!frame_read(env, offset, header, sizeof(header)))
			return -1;
		protocol = header[0];
		offset += (header[1] + 1) * LINE;
	}
	return is_extension(protocol) || offset > end ? -1 : (int)(offset << 8 | protocol);
}

/* As skip_extensions, for a packet with or without any. */
INLINE int upper_layer(const struct packet *p)
{
	u32 protocol = p->scion[NEXT_HEADER_AT];
	u32 offset = p->job->offset + p->path->header_len;

	if (unlikely(is_extension(protocol)))
		return skip_extensions(p->env, protocol, offset, p->job->offset + p->verdict->len);
	return (int)(offset << 8 | protocol);
}

/* Everything but UDP: rare, and kept out of the common case's way. */
GLOBAL int check_other_header(env_t *env, u32 protocol, u32 offset, u32 end)
{
	switch (protocol) {
	case PROTOCOL_HOP_BY_HOP:
	case PROTOCOL_END_TO_END:
		return skip_extensions(env, protocol, offset, end) < 0 ? REASON_BAD_EXTENSION : REASON_NONE;
	case PROTOCOL_TCP:
	case PROTOCOL_SCMP:
	case PROTOCOL_BFD:
	case PROTOCOL_EXPERIMENT:
	case PROTOCOL_EXPERIMENT2:
		return REASON_NONE;
	default:
		return REASON_BAD_NEXT_HEADER;
	}
}

/* STUN's cookie lies where no SCION packet could have it: its first byte is no next header. */
INLINE bool is_stun(const struct packet *p)
{
	return p->scion + 8 <= p->end && get32(p->scion + 4) == swap32(STUN_COOKIE) && p->verdict->len >= 8 &&
	       !from_outside(p);
}

INLINE enum reason parse_header(struct packet *p)
{
	u32 len = p->verdict->len, start = p->job->offset;
	u32 header_len, meta_offset;

	if (unlikely(len > MAX_PACKET_LEN))
		return REASON_OVERSIZED;
	if (unlikely(is_stun(p)))
		return REASON_STUN;
	if (unlikely(p->scion + SHORTEST_HEADER > p->end))
		return REASON_TRUNCATED;
	p->path->header_len = header_len = p->scion[HEADER_LEN_AT] * LINE;
	p->path->meta_offset = meta_offset = HOSTS_AT + host_len(destination_type(p)) + host_len(source_type(p));
	if (unlikely(header_len > len || header_len < meta_offset))
		return REASON_TRUNCATED;
	if (likely(p->scion[NEXT_HEADER_AT] == PROTOCOL_UDP))
		return REASON_NONE;
	return check_other_header(p->env, p->scion[NEXT_HEADER_AT], start + header_len, start + len);
}

INLINE enum reason check_payload_len(struct packet *p)
{
	if (unlikely(p->path->header_len + payload_len(p) != p->verdict->len))
		return REASON_BAD_LENGTH;
	return REASON_NONE;
}

/* We vouch for the source address of what leaves this AS, so it must be one that a reply can use. */
INLINE enum reason check_source_host(struct packet *p)
{
	u32 type = source_type(p);
	u8 *at;

	if (likely(type == HOST_IPV4) || type == HOST_SERVICE)
		return REASON_NONE;
	if (type == HOST_IPV6 && header_bytes(p, HOSTS_AT + host_len(destination_type(p)), 16, &at)) {
		struct address source = ipv6_address(at);

		if (!is_ipv4(&source))
			return REASON_NONE;
	}
	p->marks->bad_host = true;
	return REASON_BAD_SOURCE;
}
