/* Changing a policy until its model is good enough. Both functions need a trial with a judge, but
 * for a floor on the caller's own metric. */
#ifndef FXQ_FLOW_REPAIR_H
#define FXQ_FLOW_REPAIR_H

#include "flow/repair/trial.h"

/* To the setting "min-sqnr", or to the caller's metric. It is an error if only float reaches it. */
void keep_floor(trial *t);

/* Whether the policy as it stands does. */
bool reaches_floor(trial *t);

/* What counts as good. A floor that the user set takes the place of the usual decibels. */
standard standard_of(const quant_policy *p, const standard *usual);

/* For a model whose verdict is `failing`. False if no repair is worth its cost, and the policy is
 * as it was. */
bool repair(trial *t, const fxq_verdict *failing);

/* The first of those with the worst grade. */
const fxq_output_verdict *worst_output(const fxq_verdict *v);

#endif
