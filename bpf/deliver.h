/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Delivery in the destination AS: the host's underlay address and port. */
#pragma once

#include "scion.h"

enum {
	DISPATCHER_PORT = 30041,
	UDP_HEADER_LEN = 8,
	TCP_HEADER_LEN = 20,
};

INLINE enum reason find_host_address(struct packet *p)
{
	struct address *host = &p->verdict->host;
	u8 *at;

	switch (destination_type(p)) {
	case HOST_IPV4:
		*host = ipv4_address(get32(p->scion + HOSTS_AT));
		if (get32(p->scion + HOSTS_AT) != 0)
			return REASON_NONE;
		break;
	case HOST_IPV6:
		if (!header_bytes(p, HOSTS_AT, 16, &at))
			break;
		*host = ipv6_address(at);
		if (!is_ipv4(host) && (host->word[0] | host->word[1]) != 0)
			return REASON_NONE;
		break;
	case HOST_SERVICE:
		return REASON_SERVICE;
	default:
		break;
	}
	p->marks->bad_host = true;
	return REASON_BAD_DESTINATION;
}

/*
 * The port that the upper layer (as upper_layer gives it) is meant for, or a negated reason. An SCMP
 * error goes to the port in the packet that it quotes, which the agent digs out.
 */
GLOBAL int upper_layer_port(env_t *env, u32 upper, u32 end)
{
	u32 protocol = upper & 0xff, offset = upper >> 8;
	u16 header[UDP_HEADER_LEN / 2] = { 0 };

	if (protocol != PROTOCOL_UDP && protocol != PROTOCOL_TCP && protocol != PROTOCOL_SCMP)
		return DISPATCHER_PORT;
	if (offset + (protocol == PROTOCOL_TCP ? TCP_HEADER_LEN : UDP_HEADER_LEN) > end ||
	    !frame_read(env, offset, header, sizeof(header)))
		return -REASON_TRUNCATED;
	if (protocol != PROTOCOL_SCMP)
		return swap16(header[1]);
	switch ((u8)header[0]) {
	case SCMP_ECHO_REQUEST:
	case SCMP_TRACEROUTE_REQUEST:
		return DISPATCHER_PORT;
	case SCMP_ECHO_REPLY:
	case SCMP_TRACEROUTE_REPLY:
		return swap16(header[2]);
	default:
		return -REASON_SCMP_ERROR;
	}
}

INLINE enum reason deliver(struct packet *p)
{
	int port;

	p->verdict->to = INTERNAL_LINK;
	p->verdict->traffic_type = TRAFFIC_IN;
	STEP(find_host_address(p));
	port = upper_layer_port(p->env, upper_layer(p), p->job->offset + p->verdict->len);
	if (unlikely(port < 0))
		return port == -REASON_SCMP_ERROR ? REASON_SCMP_ERROR : REASON_TRUNCATED;
	if (port < p->config->first_port || port > p->config->last_port)
		port = DISPATCHER_PORT;
	p->verdict->host_port = swap16((u16)port);
	return REASON_NONE;
}
