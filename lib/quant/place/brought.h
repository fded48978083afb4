/* The scales and zero points that a model brings along, from training or another quantizer. */
#ifndef FXQ_QUANT_PLACE_BROUGHT_H
#define FXQ_QUANT_PLACE_BROUGHT_H

#include "quant/policy/policy.h"

typedef struct brought_codes {
    encoding encoding;
    int64_t count; /* of the scales */
    qparams *at;
} brought_codes;

/* NULL if the model brought none for that value. */
static inline const brought_codes *brought_for(const quant_policy *p, const fxq_node *value) {
    return p->brought.count ? map_pointer(&p->brought, value->name) : NULL;
}

/* unround.c. A simplified float copy of a graph in QDQ form, whose parameters go into the policy.
 */
fxq_graph *unround(const fxq_graph *source, quant_policy *p);

/* brought.c */

/* The observer of an activation, with fixed parameters if `brought`, which may be NULL, sets them:
 * those very ones if the observer's codes can hold them, or else its own for the same range. */
observer observer_keeping(observer o, const brought_codes *brought);
/* Whether the observer of this constant can have the parameters that were brought for it. */
bool can_keep_weight(const observer_attrs *a, const brought_codes *brought,
                     const fxq_tensor *weight);
/* If so, those of its scale number `index`. */
qparams kept_qparams(const observer_attrs *a, const brought_codes *brought, int64_t index);
/* Of the parameters that the policy's observers cannot hold. */
void warn_of_changed_parameters(const fxq_graph *g, const quant_policy *p);

#endif
