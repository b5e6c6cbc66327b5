/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What GLWP's part of the pipeline shares with the agent. Rust's view of this file is generated. */
#pragma once

#include "../verdict.h"

enum glwp_sizes {
	GLWP_SECONDS = 8, /* that the monitor and the filter tell apart */
	SKETCH_ROWS = 2,
	SKETCH_COLUMNS = 1 << 14,
	SKETCH_CELLS = 8, /* in a column: one for each of the last seconds, and then this one */
	PACE_CELL = SKETCH_CELLS - 1,
	SUSPECT_SETS = 1024,
	SUSPECT_WAYS = 4,
	GUARANTEE_CACHE_PARTS = 32,
	GUARANTEE_CACHE_SETS = 32,
	GUARANTEE_CACHE_WAYS = 4,
};

/* Where the parts lie in the array of words. A sketch's column and a set of tags each fill at most one cache line. */
enum glwp_words {
	SKETCH_AT = 0,
	SUSPECT_TAGS_AT = SKETCH_AT + SKETCH_ROWS * SKETCH_COLUMNS * SKETCH_CELLS,
	PAIRS_AT = SUSPECT_TAGS_AT + SUSPECT_SETS * SUSPECT_WAYS,
	PAIR_WORDS = 2, /* its meter and its cost of a byte */
	FILTER_AT = PAIRS_AT + 256 * 256 * PAIR_WORDS,
};

struct glwp_config {
	struct aes_key secrets[2]; /* current, previous */
	u32 secret_count;	   /* 0: this router gives no guarantees */
	u32 filter_mask;	   /* one less than the filter's words for a second */
	u64 cache_mask;		   /* one less than the parts of each CPU's cache */
};

/*
 * A flow that the sketch could not clear. Each word of `spent`, `strikes` and `blocked` names the flow in its upper
 * half, so a flow that takes another's place inherits nothing, and nothing has to be cleared.
 */
struct suspect {
	u64 spent[GLWP_SECONDS];
	u64 strikes[2]; /* the last seconds in which it sent too much */
	u64 blocked;	/* until this Unix second */
	u64 seen;	/* the Unix second until which it keeps its place */
	u64 source;	/* these two as on the wire, for reports */
	u64 id;
	u64 unused[2];
};

/* The fixed fields of the option, after its magic. */
struct guarantee_claim {
	u64 id;
	u32 kbps;
	u32 expiry;
	u64 time;
};

struct cached_guarantee {
	struct block input[2]; /* of the hop key's CBC-MAC */
	u64 generation;
	struct block flow; /* a keyed hash of the source and the path */
	struct aes_key key;
};

struct guarantee_cache_part {
	u32 tags[GUARANTEE_CACHE_SETS][GUARANTEE_CACHE_WAYS];
	struct cached_guarantee slots[GUARANTEE_CACHE_SETS][GUARANTEE_CACHE_WAYS];
};

struct glwp_scratch {
	struct cached_guarantee candidate;
	struct guarantee_claim claim; /* in network order */
	struct block block;	      /* the authenticator is its first six bytes */
	u64 authenticator;
	u64 second; /* of the claim's time */
	u64 cost;   /* ns */
};
