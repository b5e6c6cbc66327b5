/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* All that the pipeline keeps about the packet in hand. The verifier allows no pointers in it. */
#pragma once

#include "verdict.h"

/* An underlay flow as its packets arrive. */
struct tuple {
	struct address remote;
	struct address local;
	u16 remote_port; /* network order */
	u16 local_port;	 /* network order */
	u32 unused;
};

/* A hop field with its segment's info field, as little-endian words of the wire bytes. */
struct hop {
	u64 info;  /* flags, reserved, SegID, timestamp */
	u64 field; /* flags, ExpTime, ConsIngress, ConsEgress, two bytes of the MAC */
	u64 mac;
};

/* The flyover of the current AS. */
struct flyover {
	u64 mac;
	u32 id_and_bw; /* ResID << 10 | BW */
	u32 derived;   /* its key missed the cache, and is the candidate in scratch */
};

/* What routing has learnt about the packet's path. Offsets count from the common header. */
struct path {
	struct hop hop;
	struct flyover flyover;
	u32 header_len;
	u32 meta_offset;
	u32 info_offset;
	u32 hops_offset;
	u32 meta; /* the first word of the meta header, in host order */
	/* Positions count lines from the first hop field, on standard paths too. */
	u32 position;
	u32 next_position;
	u32 segment_start;
	u32 segment_end;
	u32 end;
	u32 entry;	 /* the interface by which the packet entered the AS, in network order */
	u32 flyover_bit; /* of a hop field's flags; 0 on a standard path */
};

/* Facts that are false until a step finds otherwise. */
struct marks {
	u8 peering;
	u8 changed_segment;
	u8 has_epic_tag; /* the last two ASes of an EPIC path check a tag, which the agent does */
	u8 bad_host;	 /* the fault is in a host's address, not in its AS */
	u8 standing;	 /* NONE without a flyover; RESERVED if only the policer can still deny it priority */
	u8 unused[3];
};

struct job {
	/* Cleared for each packet. */
	struct verdict verdict;
	struct marks marks;
	u64 change; /* what our writes have added to the one's complement sum of the SCION packet */
	/* Written before they are read. */
	struct path path;
	struct tuple to_host;
	u64 now;    /* monotonic ns */
	u32 offset; /* of the SCION packet in the frame */
	u32 excess; /* bytes of the frame after the SCION packet */
	u32 device; /* that the frame is ready to leave by */
	u32 unused;
};
