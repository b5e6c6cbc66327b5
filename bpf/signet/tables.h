/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the witness's part of the pipeline shares with the agent. Rust's view of this file is generated. */
#pragma once

#include "../verdict.h"

enum witness_limits {
	STAMP_KEYS = 64,
	REQUEST_SECRETS = 4,
	REQUEST_EPOCH_MS = 86400 * 1000,
	REQUEST_WINDOW_MS = 2000,
	MAX_NOTIFICATION_LEN = 512,
	MAX_STAMPED_LEN = 1232,
	RECORD_QUEUE_BYTES = 1 << 20,
	RECORD_SHARE_BITS = 12,
	RECORD_SHARES = 1 << RECORD_SHARE_BITS,
};

/*
 * A packet with Signet's option is counted under one of the first group, and a stamped one under one of the second too.
 * The names are public and the positions index pinned counters, so a new outcome goes at the end.
 */
#define WITNESS_OUTCOMES(X)               \
	/* Of the packet. */              \
	X(STAMPED, stamped)               \
	X(NO_SLOT, no_slot)               \
	X(BAD_LAYOUT, bad_layout)         \
	X(BAD_UDP_LENGTH, bad_udp_length) \
	X(TOO_LONG, too_long)             \
	X(BAD_CHECKSUM, bad_checksum)     \
	X(NO_KEY, no_key)                 \
	/* Of its record. */              \
	X(QUEUED, queued)                 \
	X(FORGED_REQUEST, forged_request) \
	X(STALE_REQUEST, stale_request)   \
	X(OVER_SHARE, over_share)         \
	X(QUEUE_FULL, queue_full)

#define WITNESS_CONSTANT(constant, name) WITNESS_##constant,

enum witness_outcome {
	WITNESS_GO_ON, /* a step's way of saying so */
	WITNESS_OUTCOMES(WITNESS_CONSTANT) WITNESS_OUTCOME_COUNT,
};

struct sha256_state {
	u32 word[8];
};

struct sha256_block {
	u32 word[16]; /* as the message has them, in network order */
};

/* SHA-256's states after HMAC's two padded keys. */
struct hmac_key {
	struct sha256_state inner;
	struct sha256_state outer;
};

struct stamp_key {
	struct hmac_key hmac;
	u64 until; /* the Unix ms at which its interval ends */
};

/* The DRKey secret values from which the keys of an epoch's requests derive: two during a change of master key. */
struct request_secret {
	struct aes_key keys[2];
	u64 count;
	u64 until; /* the Unix ms at which the epoch ends */
};

struct witness_config {
	u64 interval; /* ms; 0: this router is no witness */
	struct stamp_key keys[STAMP_KEYS];
	struct request_secret secrets[REQUEST_SECRETS];
};

struct slot {
	u64 witness; /* network order, like the next */
	u64 time;    /* the state, a zero byte and 48 bits of Unix ms */
	struct block tag;
};

/* Comes before the verdict and the packet in a record. */
struct stamp_note {
	struct slot request;
	u16 slot_at; /* in the SCION packet */
	u16 share;
	u32 charge; /* what the agent gives back to that share when it takes the record */
};

enum {
	/* The longest M is 572 bytes. Its padding is cleared a whole block at a time, which needs one more. */
	MESSAGE_BLOCKS = 11,
};

/* M, which both tags cover, and room to compute them. */
struct message {
	struct sha256_block blocks[MESSAGE_BLOCKS];
	struct sha256_block digest;
	struct sha256_state state;
	struct aes_key level1;
	struct aes_key host_key;
	struct block tag;
	struct block subkey;
	u32 len;
	u32 udp_at; /* in the SCION packet */
};
