/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The entry points in the kernel of the guard and the signer: XDP verifies, and tc signs. */
#include "piskes/maps.h"

#include "piskes/pipeline.h"
#include "piskes/sign.h"
#include "tap/capture.h"

_Static_assert((int)GUARD_REASON_COUNT <= TAP_REASONS, "a capture's filter has no bit for this reason");

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("xdp.frags")
int fulmar_guard(struct xdp_md *ctx)
{
	const struct guard_config *config = env_guard_config(ctx);
	struct guard_scratch *scratch = env_guard_scratch(ctx);
	enum guard_action action;

	if (!config || !scratch)
		return XDP_PASS;
	if (unlikely(tap.capture))
		keep_arrival(ctx);
	action = guard_frame(ctx, config, scratch);
	if (unlikely(tap.capture))
		capture_arrival(
			&(struct outcome){ .action = action, .reason = scratch->reason, .from = scratch->slot });
	if (action == GUARD_DELIVER)
		return XDP_PASS;
	return action == GUARD_ANSWER ? XDP_TX : XDP_DROP;
}

SEC("classifier")
int fulmar_sign(struct __sk_buff *skb)
{
	return sign_outgoing(skb, false);
}

SEC("classifier")
int fulmar_segments(struct __sk_buff *skb)
{
	return sign_outgoing(skb, true);
}
