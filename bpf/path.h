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

#define MAC_MASK 0xffffffffffffULL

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
	return p->path->hummingbird && (p->path->hop.field & HOP_FLYOVER);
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
	       !p->path->peering;
}

INLINE bool after_segment_change(const struct packet *p)
{
	return p->path->position == p->path->segment_start && p->path->position != 0 && !p->path->peering;
}

INLINE bool load_hop(const struct packet *p, u32 info_offset, u32 hop_offset, struct hop *hop)
{
	u8 *info, *field;

	if (!header_bytes(p, info_offset, INFO_LEN, &info) || !header_bytes(p, hop_offset, HOP_LEN, &field))
		return false;
	hop->info = get64(info);
	hop->field = get64(field);
	hop->mac = get64(field + 4) >> 16;
	return true;
}

INLINE enum reason load_current_hop(struct packet *p)
{
	struct path *path = p->path;

	if (unlikely(!load_hop(p, path->info_offset, hop_offset(p), &path->hop)))
		return REASON_BAD_PATH;
	path->next_position = path->position + HOP_LINES + has_flyover(p) * FLYOVER_LINES;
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

/* The segments' lengths, in lines. */
struct segments {
	u32 first, second, third;
};

INLINE enum reason parse_meta(struct packet *p, struct segments *lines)
{
	struct path *path = p->path;
	u32 type = p->scion[PATH_TYPE_AT];
	u32 meta;
	u8 *at;

	if (unlikely(type == PATH_EPIC))
		path->meta_offset += EPIC_PREFIX_LEN;
	else if (unlikely(type != PATH_STANDARD && type != PATH_HUMMINGBIRD))
		return classify_other_path(p, type);
	if (!header_bytes(p, path->meta_offset, STANDARD_META_LEN, &at))
		return REASON_BAD_PATH;

	meta = swap32(get32(at));
	if (type == PATH_HUMMINGBIRD) {
		*lines = (struct segments){ (meta >> 14) & 0x7f, (meta >> 7) & 0x7f, meta & 0x7f };
		path->hummingbird = true;
		path->meta = meta & ~HUMMINGBIRD_RESERVED;
		path->position = (meta >> HUMMINGBIRD_HOP_SHIFT) & 0xff;
		path->info_offset = path->meta_offset + HUMMINGBIRD_META_LEN;
		return REASON_NONE;
	}
	*lines = (struct segments){ ((meta >> 12) & 0x3f) * HOP_LINES, ((meta >> 6) & 0x3f) * HOP_LINES,
				    (meta & 0x3f) * HOP_LINES };
	path->meta = meta & ~STANDARD_RESERVED;
	path->position = ((meta >> STANDARD_HOP_SHIFT) & 0x3f) * HOP_LINES;
	path->info_offset = path->meta_offset + STANDARD_META_LEN;
	return lines->first + lines->second + lines->third > MAX_STANDARD_HOPS * HOP_LINES ? REASON_BAD_PATH
											   : REASON_NONE;
}

INLINE enum reason find_segment(struct packet *p, struct segments lines)
{
	struct path *path = p->path;
	u32 index = current_info(p);

	if (unlikely(index > 2 || lines.first == 0 || (lines.second == 0 && lines.third != 0)))
		return REASON_BAD_PATH;
	path->hops_offset = path->info_offset + (1 + (lines.second != 0) + (lines.third != 0)) * INFO_LEN;
	path->info_offset += index * INFO_LEN;
	path->end = lines.first + lines.second + lines.third;
	path->segment_start = index == 0 ? 0 : index == 1 ? lines.first : lines.first + lines.second;
	path->segment_end = index == 0 ? lines.first : index == 1 ? lines.first + lines.second : path->end;
	return unlikely(path->hops_offset + path->end * LINE > path->header_len) ? REASON_BAD_PATH : REASON_NONE;
}

INLINE enum reason check_position(const struct packet *p)
{
	const struct path *path = p->path;
	u32 hops = p->job->offset + path->hops_offset;

	if (unlikely(path->position < path->segment_start || path->next_position > path->segment_end))
		return REASON_BAD_PATH;
	if (path->hummingbird && path->position != path->segment_start &&
	    unlikely(!starts_hop_field(p->env, hops + path->segment_start * LINE, hops + path->position * LINE)))
		return REASON_BAD_PATH;
	return REASON_NONE;
}

INLINE bool is_one_hop_long(u32 lines)
{
	return lines - 1 < 2 * HOP_LINES - 1;
}

/* A peering path has two segments, and no other path may have a segment of one hop. */
INLINE enum reason check_peering(struct packet *p, struct segments lines)
{
	struct path *path = p->path;

	if (unlikely(path->hop.info & INFO_PEER)) {
		path->peering = path->position == lines.first || path->next_position == lines.first;
		return lines.second == 0 || lines.third != 0 ? REASON_BAD_PATH : REASON_NONE;
	}
	if (unlikely(is_one_hop_long(lines.first) || is_one_hop_long(lines.second) || is_one_hop_long(lines.third)))
		return REASON_BAD_PATH;
	return REASON_NONE;
}

INLINE enum reason parse_path(struct packet *p)
{
	struct segments lines = { 0 };

	STEP(parse_meta(p, &lines));
	STEP(find_segment(p, lines));
	STEP(load_current_hop(p));
	STEP(check_peering(p, lines));
	if (unlikely(p->scion[PATH_TYPE_AT] == PATH_EPIC))
		p->path->has_epic_tag = p->path->end - p->path->position <= 2 * HOP_LINES;
	return check_position(p);
}

/* These write where parse_path has read, so their bounds checks are for the verifier alone. */

INLINE void store_meta(struct packet *p)
{
	u8 *at;

	if (header_bytes(p, p->path->meta_offset, STANDARD_META_LEN, &at))
		rewrite32(p, at, swap32(p->path->meta));
}

INLINE void store_mac(struct packet *p, u64 mac)
{
	u8 *at;

	if (header_bytes(p, hop_offset(p), HOP_LEN, &at)) {
		rewrite16(p, at + 6, mac);
		rewrite32(p, at + 8, mac >> 16);
	}
}

INLINE void clear_hop_flag(struct packet *p, u16 flag)
{
	u8 *at;

	if (header_bytes(p, hop_offset(p), HOP_LEN, &at))
		rewrite16(p, at, get16(at) & ~flag);
}

/* Chains the hop's MAC into SegID, or out of it. */
INLINE void update_segment_id(struct packet *p)
{
	struct hop *hop = &p->path->hop;
	u8 *at;

	hop->info ^= (hop->mac & 0xffff) << 16;
	if (header_bytes(p, p->path->info_offset, INFO_LEN, &at))
		rewrite16(p, at + 2, hop->info >> 16);
}

/* Points the path at the next hop field. Does not load it. */
INLINE void advance(struct packet *p)
{
	struct path *path = p->path;

	path->meta += path->hummingbird ? (path->next_position - path->position) << HUMMINGBIRD_HOP_SHIFT
					: 1U << STANDARD_HOP_SHIFT;
	path->position = path->next_position;
	if (path->position == path->segment_end) {
		path->meta += 1U << CURRENT_INFO_SHIFT;
		path->info_offset += INFO_LEN;
	}
	store_meta(p);
}
