/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Somebody else's XDP program, for the tests: it drops IPv4 packets of one PROTOCOL. It needs no headers. */

enum {
	XDP_DROP = 1,
	XDP_PASS = 2
};
enum {
	ETHER_TYPE_AT = 12,
	PROTOCOL_AT = 23
};

struct xdp_md {
	unsigned int data, data_end;
};

__attribute__((section(SECTION))) int foreign(struct xdp_md *ctx)
{
	const unsigned char *frame = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;

	if (frame + PROTOCOL_AT + 1 > end || frame[ETHER_TYPE_AT] != 0x08 || frame[ETHER_TYPE_AT + 1] != 0x00)
		return XDP_PASS;
	return frame[PROTOCOL_AT] == PROTOCOL ? XDP_DROP : XDP_PASS;
}
