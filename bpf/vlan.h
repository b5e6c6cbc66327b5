/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Links on VLANs and bonds. The program runs on the ports under them, and so does their work itself. */
#pragma once

#include "packet.h"

/* Natively too, work that only VLANs and bonds need stays out of the other frames' way. */
#define APART GLOBAL __attribute__((noinline))

/* Tags are kept as the little-endian word of their four bytes, so 0 is none. */
INLINE bool is_tag_type(u16 ethertype)
{
	return ethertype == swap16(ETHERTYPE_VLAN) || ethertype == swap16(ETHERTYPE_QINQ);
}

/* Without the priority bits, which are the sender's to choose. */
INLINE u32 vlan_of(u32 tag)
{
	return tag & swap32(0xffff0000 | VLAN_ID_MASK);
}

/* For a frame that did not come as the link's first port would bring it: by another member of its bond, or astray. */
APART int is_other_member(const struct config *config, u32 slot, u32 port, u32 tag)
{
	const u32 *ports;

	if (!config || config->links[(u8)slot].tag != tag)
		return false;
	ports = config->other_ports[(u8)slot];
	for (u32 way = 0; way < OTHER_PORTS && ports[way]; way++)
		if (ports[way] == port)
			return true;
	return false;
}

/* Whether frames on this port and VLAN can be the link's. One comparison settles it for most. */
INLINE bool is_links_way(const struct config *config, u8 slot, u32 port, u32 tag)
{
	return likely(get64(&config->links[slot].port) == ((u64)tag << 32 | port)) ||
	       is_other_member(config, slot, port, tag);
}

_Static_assert(offsetof(struct link, port) % 8 == 0 && offsetof(struct link, tag) == offsetof(struct link, port) + 4,
	       "a link's port and tag are read as one word");

/* Gives a finished frame its next hop's tag. It voids pointers into the frame. */
APART int push_tag(env_t *env, const struct next_hop *next_hop)
{
	u8 *frame;

	if (!next_hop || !frame_move_start(env, -VLAN_LEN))
		return false;
	frame = frame_start(env);
	if (frame + ETHERTYPE_AT + VLAN_LEN > frame_end(env))
		return false;
	set64(frame, get64(next_hop->macs));
	set32(frame + 8, get32(next_hop->macs + 8));
	set32(frame + ETHERTYPE_AT, next_hop->tag);
	return true;
}
