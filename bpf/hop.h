/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The checks of a hop field that SCION asks of every border router, in upstream's order of errors. */
#pragma once

#include "crypto/hop_mac.h"
#include "path.h"

#define EXPIRY_UNIT_NS (337500 * NS_PER_MS)

INLINE enum reason check_expiry(struct packet *p)
{
	u64 created = swap32((u32)(p->path->hop.info >> 32)) * NS_PER_S;
	u64 lifetime = (((p->path->hop.field >> 8) & 0xff) + 1) * EXPIRY_UNIT_NS;

	if (unlikely(created + lifetime < wall_time(p)))
		return REASON_HOP_EXPIRED;
	return REASON_NONE;
}

INLINE enum reason check_ingress(struct packet *p)
{
	if (from_outside(p) && unlikely(swap16(travel_ingress(&p->path->hop)) != p->from->interface))
		return REASON_WRONG_INGRESS;
	return REASON_NONE;
}

INLINE struct interface find_interface(const struct packet *p, u64 id)
{
	OPAQUE(id); /* Linux 6.1 forgets a value's bounds when its bytes are swapped */
	return p->config->interfaces[id & 0xffff];
}

/*
 * Finds the interface by which the packet entered the AS; 0 if it starts here.
 * Transit traffic from inside must come from the sibling that owns it, or any host could claim
 * any source AS.
 */
INLINE enum reason find_entry(struct packet *p)
{
	struct hop first = p->path->hop;
	u8 owner;

	p->path->entry = swap16(p->from->interface);
	if (from_outside(p) || p->path->position == 0)
		return REASON_NONE;
	if (after_segment_change(p) && !peek_hop(p, p->path->info_offset - INFO_LEN, hop_offset(p) - HOP_LEN, &first))
		return REASON_BAD_PATH;
	p->path->entry = travel_ingress(&first);
	owner = find_interface(p, swap16(p->path->entry)).link;
	return owner != INTERNAL_LINK && owner == p->verdict->from ? REASON_NONE : REASON_NOT_FROM_SIBLING;
}

/* The source and destination AS must fit the packet's place on its path. */
INLINE enum reason check_endpoints(struct packet *p)
{
	bool outside = from_outside(p);
	bool local_source = source_is_local(p);

	if (unlikely(outside ? local_source : p->path->position == 0 && !local_source))
		return REASON_BAD_SOURCE;
	if (unlikely(destination_is_local(p) != (outside && at_last_hop(p))))
		return REASON_BAD_DESTINATION;
	return local_source ? check_source_host(p) : REASON_NONE;
}

/* Against the direction of construction, the hop's MAC is taken out of SegID before it is verified. */
INLINE bool unchains_on_entry(const struct packet *p)
{
	return !cons_dir(&p->path->hop) && from_outside(p) && !p->marks->peering;
}

/* SegID and timestamp, then ExpTime and both interfaces. */
INLINE struct block hop_mac_input(const struct hop *hop)
{
	return (struct block){ { hop->info & ~0xffffULL, hop->field & 0xffffffffff00ULL } };
}

/* `computed` says that p->hop_mac is this hop field's. */
INLINE enum reason verify_hop_mac(struct packet *p, bool computed)
{
	struct block *input = &p->verdict->hop_input;

	*input = hop_mac_input(&p->path->hop);
	if (computed && likely(p->hop_mac == p->path->hop.mac))
		return REASON_NONE;
	if (computed && !p->config->has_previous_key)
		return REASON_BAD_MAC;
	if (unlikely(!hop_mac_is_valid(p, input, p->path->hop.mac)))
		return REASON_BAD_MAC;
	return REASON_NONE;
}

/* Whether the egress interface is this router's own, as opposed to a sibling's. */
INLINE bool leaves_as(const struct packet *p)
{
	return p->config->links[p->verdict->to].kind == LINK_EXTERNAL;
}

/* Clears the router alert for the interface of ours that the packet enters or leaves by, and says if it was set. */
INLINE bool take_alert(struct packet *p, bool entering)
{
	u16 flag;

	if (likely(!(p->path->hop.field & (HOP_CONS_INGRESS_ALERT | HOP_CONS_EGRESS_ALERT))))
		return false;
	flag = cons_dir(&p->path->hop) == entering ? HOP_CONS_INGRESS_ALERT : HOP_CONS_EGRESS_ALERT;
	if (!(p->path->hop.field & flag) || !(entering ? from_outside(p) : leaves_as(p)))
		return false;
	rewrite16(p, p->hop_at, get16(p->hop_at) & ~flag);
	return true;
}

/* Steps on to the AS's second hop field, and checks it. It never has a flyover of its own. */
INLINE enum reason change_segment(struct packet *p)
{
	advance(p);
	p->marks->changed_segment = true;
	STEP(load_hop(p));
	if (unlikely(has_flyover(p)))
		return REASON_BAD_PATH;
	STEP(check_expiry(p));
	return verify_hop_mac(p, false);
}

#define LINK_TYPES(from, to) (1ULL << (TYPE_##from * 8 + TYPE_##to))
#define WITHIN_SEGMENT                                                                                              \
	(LINK_TYPES(CORE, CORE) | LINK_TYPES(CHILD, PARENT) | LINK_TYPES(PARENT, CHILD) | LINK_TYPES(CHILD, PEER) | \
	 LINK_TYPES(PEER, CHILD) | 0xffULL /* from inside, where a sibling has checked or the path begins */)
#define ACROSS_SEGMENTS (LINK_TYPES(CORE, CHILD) | LINK_TYPES(CHILD, CORE) | LINK_TYPES(CHILD, CHILD))

/* Finds the link that leads to the egress interface, and checks that the path has no valley. */
INLINE enum reason choose_egress(struct packet *p)
{
	u16 egress = swap16(travel_egress(&p->path->hop));
	struct interface interface = find_interface(p, egress);
	u32 types = (p->from->type * 8 + interface.type) % 64;

	p->verdict->egress = egress;
	p->verdict->to = interface.link;
	if (unlikely(!leaves_as(p)) && (!from_outside(p) || (egress && interface.link == INTERNAL_LINK)))
		return REASON_UNKNOWN_EGRESS;
	if (p->marks->changed_segment && unlikely(!(ACROSS_SEGMENTS >> types & 1)))
		return REASON_BAD_SEGMENT_CHANGE;
	if (!p->marks->changed_segment && unlikely(!(WITHIN_SEGMENT >> types & 1)))
		return REASON_BAD_LINK_TYPES;
	return REASON_NONE;
}

INLINE enum reason check_link_up(const struct packet *p)
{
	return likely(p->config->links[p->verdict->to].up) ? REASON_NONE : REASON_LINK_DOWN;
}

/* Leaves the path as the next AS expects it. */
INLINE enum reason leave_as(struct packet *p)
{
	if (unlikely(at_last_hop(p)))
		return REASON_BAD_PATH;
	if (cons_dir(&p->path->hop) && !p->marks->peering)
		update_segment_id(p);
	advance(p);
	return REASON_NONE;
}
