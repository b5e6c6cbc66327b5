/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The SCMP error that each fault earns. */
#pragma once

#include "path.h"

INLINE void name_problem(struct verdict *verdict, enum scmp_problem code, u32 pointer)
{
	verdict->scmp_type = SCMP_PARAMETER_PROBLEM;
	verdict->scmp_code = code;
	verdict->scmp_pointer = pointer;
}

/* The job's path stands where routing gave up, so it knows the field at fault. */
INLINE void name_scmp_error(const struct config *config, struct job *job)
{
	struct verdict *verdict = &job->verdict;
	u32 hop = job->path.hops_offset + job->path.position * LINE;
	bool forwards = cons_dir(&job->path.hop);

	switch (verdict->reason) {
	case REASON_HOP_EXPIRED:
		return name_problem(verdict, PROBLEM_PATH_EXPIRED, hop);
	case REASON_WRONG_INGRESS:
		return name_problem(verdict, forwards ? PROBLEM_CONS_INGRESS : PROBLEM_CONS_EGRESS, hop);
	case REASON_BAD_LENGTH:
		return name_problem(verdict, PROBLEM_PACKET_SIZE, 0);
	case REASON_BAD_SOURCE:
		return name_problem(verdict, PROBLEM_SOURCE_ADDRESS, job->marks.bad_host ? 0 : SOURCE_AS_AT);
	case REASON_BAD_DESTINATION:
		return name_problem(verdict, PROBLEM_DESTINATION_ADDRESS, job->marks.bad_host ? 0 : DESTINATION_AS_AT);
	case REASON_BAD_MAC:
	case REASON_UNKNOWN_SECRET:
		return name_problem(verdict, PROBLEM_MAC, hop);
	case REASON_UNKNOWN_EGRESS:
		return name_problem(verdict, forwards ? PROBLEM_CONS_EGRESS : PROBLEM_CONS_INGRESS, hop);
	case REASON_BAD_LINK_TYPES:
		return name_problem(verdict, PROBLEM_PATH, hop);
	case REASON_BAD_SEGMENT_CHANGE:
		return name_problem(verdict, PROBLEM_SEGMENT_CHANGE, job->path.info_offset);
	case REASON_LINK_DOWN:
		verdict->scmp_type = config->links[verdict->to].kind == LINK_EXTERNAL ? SCMP_EXTERNAL_INTERFACE_DOWN
										      : SCMP_INTERNAL_CONNECTIVITY_DOWN;
		return;
	default:
		return;
	}
}
