/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Why the guard or the signer treated a packet as it did. Rust's view of this file is generated. */
#pragma once

/*
 * Every packet of a service or a destination is counted under exactly one reason. The names are
 * public (status, metrics) and the positions index pinned counters, so a new reason goes at the end.
 * The last column says whether the packet is kept from its receiver.
 */
#define GUARD_REASONS(X)                                                                            \
	/* With a trailer. */                                                                       \
	X(VERIFIED, verified, false)                                                                \
	X(WRONG_DIRECTION, wrong_direction, true) /* a reply as a request, or the reverse */        \
	X(PAYLOAD_UNCOVERED, payload_uncovered, true)                                               \
	X(STALE, stale, true)                                                                       \
	X(EXPIRED_KEY, expired_key, true)                                                           \
	X(NO_KEY, no_key, true) /* we hold none for the stamp's epoch */                            \
	X(BAD_TAG, bad_tag, true)                                                                   \
	X(BAD_PAYLOAD, bad_payload, true)                                                           \
	X(NOT_OWNER, not_owner, true)                                                               \
	X(REPLAY, replay, true)                                                                     \
	X(AS_BLOCKED, as_blocked, true)                                                             \
	X(AS_LIMITED, as_limited, true)                                                             \
	/* With or without. */                                                                      \
	X(SOURCE_BLOCKED, source_blocked, true)                                                     \
	X(SOURCE_LIMITED, source_limited, true)                                                     \
	X(MALFORMED, malformed, true)                                                               \
	X(HIDDEN, hidden, true) /* its ports lie behind too many headers, or in another fragment */ \
	/* Without. */                                                                              \
	X(UNSIGNED_PASSED, unsigned_passed, false)                                                  \
	X(UNSIGNED_DROPPED, unsigned_dropped, true)                                                 \
	X(UNSIGNED_LIMITED, unsigned_limited, true)                                                 \
	X(TRUNCATED, truncated, true)	 /* answered with a truncated DNS reply */                  \
	X(DNS_OPTION, dns_option, false) /* left to the DNS proxy to verify */                      \
	/* On the way out. */                                                                       \
	X(SIGNED, signed, false)                                                                    \
	X(SENT_NO_KEY, sent_no_key, false)                                                          \
	X(SENT_TOO_BIG, sent_too_big, false)                                                        \
	X(SENT_FRAGMENT, sent_fragment, false)                                                      \
	X(DROPPED_NO_KEY, dropped_no_key, true)                                                     \
	X(DROPPED_TOO_BIG, dropped_too_big, true)                                                   \
	X(DROPPED_FRAGMENT, dropped_fragment, true)                                                 \
	X(SIGNING_FAILED, signing_failed, true) /* the kernel could not grow or split it */         \
	X(SENT_TRANSIT, sent_transit, false)	/* it came from outside, so it is no client's */

#define GUARD_REASON_CONSTANT(constant, name, refuses) GUARD_##constant,

enum guard_reason {
	GUARD_NONE, /* a step found no fault; as a verdict, the packet is not ours */
	GUARD_REASONS(GUARD_REASON_CONSTANT) GUARD_REASON_COUNT,
};

#define GUARD_REASON_BIT(constant, name, refuses) | (unsigned long long)(refuses) << GUARD_##constant
#define GUARD_REFUSALS				  (0 GUARD_REASONS(GUARD_REASON_BIT))
