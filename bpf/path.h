/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Standard and Hummingbird paths: finding the current hop field, and moving on from it. */
#pragma once

#include "scion.h"

enum path_sizes {
	STANDARD_META_LEN = 4,
	HUMMINGBIRD_META_LEN = 12,
	EPIC_PREFIX_LEN = 16,
	INFO_LEN = 8,
	HOP_LINES = 3,
	FLYOVER_LINES = 2, /* on top of its hop field's */
	HOP_LEN = HOP_LINES * LINE,
	FLYOVER_HOP_LEN = (HOP_LINES + FLYOVER_LINES) * LINE,
	MAX_STANDARD_HOPS = 64,
	MAX_SEGMENT_LINES = 127,
};

enum path_flags {
	INFO_CONS_DIR = 0x01,
	INFO_PEER = 0x02,
	HOP_CONS_EGRESS_ALERT = 0x01,
	HOP_CONS_INGRESS_ALERT = 0x02,
	HOP_FLYOVER = 0x80,
};

enum meta_bits {
	CURRENT_INFO_SHIFT = 30,
	STANDARD_HOP_SHIFT = 24,
	STANDARD_RESERVED = 0x3f << 18,
	HUMMINGBIRD_HOP_SHIFT = 22,
	HUMMINGBIRD_RESERVED = 1 << 21,
};

#define EVERY_LANE 0x0001000100010001ULL
#define MAC_MASK   0xffffffffffffULL

INLINE bool cons_dir(const struct hop *hop)
{
	return hop->info & INFO_CONS_DIR;
}

/* The interfaces in the direction of travel, in network order. */
INLINE u16 travel_ingress(const struct hop *hop)
{
	return hop->field >> (32 - 16 * (hop->info & INFO_CONS_DIR));
}

INLINE u16 travel_egress(const struct hop *hop)
{
	return hop->field >> (16 + 16 * (hop->info & INFO_CONS_DIR));
}

INLINE bool has_flyover(const struct packet *p)
{
	return p->path->hop.field & p->path->flyover_bit;
}

INLINE u32 current_info(const struct packet *p)
{
	return p->path->meta >> CURRENT_INFO_SHIFT;
}

INLINE u32 hop_offset(const struct packet *p)
{
	return p->path->hops_offset + p->path->position * LINE;
}

INLINE bool at_last_hop(const struct packet *p)
{
	return p->path->next_position == p->path->end;
}

/* The AS has two hop fields in a row, one in each segment. A peering link is no such change. */
INLINE bool before_segment_change(const struct packet *p)
{
	return p->path->next_position == p->path->segment_end && p->path->segment_end != p->path->end &&
	       !p->marks->peering;
}

INLINE bool after_segment_change(const struct packet *p)
{
	return p->path->position == p->path->segment_start && p->path->position != 0 && !p->marks->peering;
}

INLINE struct hop read_hop(const u8 *info, const u8 *field)
{
	return (struct hop){ get64(info), get64(field), get16(field + 6) | (u64)get32(field + 8) << 16 };
}

/* Looks at the hop field next to the current one, across a segment change. */
INLINE bool peek_hop(const struct packet *p, u32 info_offset, u32 hop_offset, struct hop *hop)
{
	u8 *info, *field;

	if (!header_bytes(p, info_offset, INFO_LEN, &info) || !header_bytes(p, hop_offset, HOP_LEN, &field))
		return false;
	*hop = read_hop(info, field);
	return true;
}

INLINE enum reason load_hop(struct packet *p)
{
	struct path *path = p->path;
	u8 *info, *field;
	u32 flyover;

	if (!header_bytes(p, path->info_offset, INFO_LEN, &info) || !header_bytes(p, hop_offset(p), HOP_LEN, &field))
		return REASON_BAD_PATH;
	p->info_at = info;
	p->hop_at = field;
	path->hop = read_hop(info, field);
	flyover = (u32)path->hop.field & path->flyover_bit;
	path->next_position = path->position + HOP_LINES + flyover / (HOP_FLYOVER / FLYOVER_LINES);
	return REASON_NONE;
}

/* Hop fields differ in size, so only a walk from the segment's start shows where one begins. */
GLOBAL int starts_hop_field(env_t *env, u32 segment_offset, u32 hop_offset)
{
	u64 offset = segment_offset;

	for (u32 hops = 0; hops <= MAX_SEGMENT_LINES / HOP_LINES && offset < hop_offset; hops++) {
		const u8 *flags;

		OPAQUE(offset);
		if (offset > 2ULL * MAX_HEADER_LEN)
			return false;
		flags = frame_start(env) + offset;
		if (flags + 1 > frame_end(env))
			return false;
		offset += HOP_LEN + (u64)(*flags >> 7) * FLYOVER_LINES * LINE;
	}
	return offset == hop_offset;
}

/* Paths without hop fields to forward by serve BFD and beaconing, which are the agent's. */
INLINE enum reason classify_other_path(const struct packet *p, u32 type)
{
	if (type != PATH_EMPTY && type != PATH_ONE_HOP)
		return REASON_BAD_PATH_TYPE;
	if ((u8)upper_layer(p) == PROTOCOL_BFD)
		return REASON_BFD;
	return type == PATH_ONE_HOP ? REASON_ONE_HOP : REASON_BAD_PATH_TYPE;
}

/* The lengths of the three segments, in lines, each in a 16-bit lane of its own above an empty one. */
INLINE u64 segment_lanes(u32 meta, u32 bits)
{
	u64 mask = (1U << bits) - 1;

	return (meta >> 2 * bits & mask) << 16 | (meta >> bits & mask) << 32 | (meta & mask) << 48;
}

INLINE u32 lane(u64 lanes, u32 index)
{
	return (u16)(lanes >> 16 * index);
}

INLINE enum reason parse_meta(struct packet *p, u64 *lines)
{
	struct path *path = p->path;
	u32 type = p->scion[PATH_TYPE_AT];
	u32 meta;
	u8 *at;

	if (unlikely(type != PATH_STANDARD && type != PATH_HUMMINGBIRD)) {
		if (type != PATH_EPIC)
			return classify_other_path(p, type);
		path->meta_offset += EPIC_PREFIX_LEN;
		p->marks->has_epic_tag = true;
	}
	/* A path that is shorter than this has no hop field. */
	if (!header_bytes(p, path->meta_offset, HUMMINGBIRD_META_LEN, &at))
		return REASON_BAD_PATH;

	p->meta_at = at;
	meta = swap32(get32(at));
	if (type == PATH_HUMMINGBIRD) {
		*lines = segment_lanes(meta, 7);
		path->flyover_bit = HOP_FLYOVER;
		path->meta = meta & ~HUMMINGBIRD_RESERVED;
		path->position = (meta >> HUMMINGBIRD_HOP_SHIFT) & 0xff;
		path->info_offset = path->meta_offset + HUMMINGBIRD_META_LEN;
		return REASON_NONE;
	}
	*lines = segment_lanes(meta, 6) * HOP_LINES;
	path->flyover_bit = 0;
	path->meta = meta & ~STANDARD_RESERVED;
	path->position = ((meta >> STANDARD_HOP_SHIFT) & 0x3f) * HOP_LINES;
	path->info_offset = path->meta_offset + STANDARD_META_LEN;
	return lane(*lines * EVERY_LANE, 3) > MAX_STANDARD_HOPS * HOP_LINES ? REASON_BAD_PATH : REASON_NONE;
}

/* BPF has no conditional move, so this is arithmetic where branches would read better and cost more. */
INLINE enum reason find_segment(struct packet *p, u64 lines)
{
	struct path *path = p->path;
	u64 starts = lines * EVERY_LANE; /* each lane becomes the sum of those up to it */
	u64 present = ((lines + 0xff * EVERY_LANE) >> 8) & EVERY_LANE;
	u32 segments = lane(present * EVERY_LANE, 3);
	u32 index = current_info(p);

	/* An empty segment before another leaves a lane above the count. */
	if (unlikely(index >= segments || present >> 16 >> 16 * segments))
		return REASON_BAD_PATH;
	path->hops_offset = path->info_offset + segments * INFO_LEN;
	path->info_offset += index * INFO_LEN;
	path->segment_start = lane(starts, index);
	path->segment_end = lane(starts >> 16, index);
	path->end = lane(starts, 3);
	return unlikely(path->hops_offset + path->end * LINE > path->header_len) ? REASON_BAD_PATH : REASON_NONE;
}

/* A peering path has two segments, and no other path may have a segment of one hop. */
INLINE enum reason check_peering(struct packet *p, u64 lines)
{
	const struct path *path = p->path;
	u64 present = lines + 0xff * EVERY_LANE, two_hops = lines + (0x100 - 2 * HOP_LINES) * EVERY_LANE;

	if (likely(!(path->hop.info & INFO_PEER)))
		return (present ^ two_hops) & EVERY_LANE << 8 ? REASON_BAD_PATH : REASON_NONE;
	p->marks->peering = path->position == lane(lines, 1) || path->next_position == lane(lines, 1);
	return lane(lines, 2) == 0 || lane(lines, 3) != 0 ? REASON_BAD_PATH : REASON_NONE;
}

INLINE enum reason check_position(const struct packet *p)
{
	const struct path *path = p->path;
	u32 hops = p->job->offset + path->hops_offset;

	if (unlikely(path->position < path->segment_start || path->next_position > path->segment_end))
		return REASON_BAD_PATH;
	if (path->flyover_bit &&
	    unlikely(!starts_hop_field(p->env, hops + path->segment_start * LINE, hops + path->position * LINE)))
		return REASON_BAD_PATH;
	return REASON_NONE;
}

INLINE enum reason parse_path(struct packet *p)
{
	u64 lines = 0;

	STEP(parse_meta(p, &lines));
	STEP(find_segment(p, lines));
	STEP(load_hop(p));
	STEP(check_peering(p, lines));
	return check_position(p);
}

INLINE void store_meta(struct packet *p)
{
	rewrite32(p, p->meta_at, swap32(p->path->meta));
}

INLINE void store_mac(struct packet *p, u64 mac)
{
	rewrite16(p, p->hop_at + 6, mac);
	rewrite32(p, p->hop_at + 8, mac >> 16);
}

/* Chains the hop's MAC into SegID, or out of it. */
INLINE void update_segment_id(struct packet *p)
{
	struct hop *hop = &p->path->hop;

	hop->info ^= (hop->mac & 0xffff) << 16;
	rewrite16(p, p->info_at + 2, hop->info >> 16);
}

/* Points the path at the next hop field. Does not load it. */
INLINE void advance(struct packet *p)
{
	struct path *path = p->path;

	path->meta += path->flyover_bit ? (path->next_position - path->position) << HUMMINGBIRD_HOP_SHIFT
					: 1U << STANDARD_HOP_SHIFT;
	path->position = path->next_position;
	if (path->position == path->segment_end) {
		path->meta += 1U << CURRENT_INFO_SHIFT;
		path->info_offset += INFO_LEN;
	}
	store_meta(p);
}
