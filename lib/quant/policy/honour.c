/* Refusing the settings that a target cannot honour. */
#include "quant/policy/policy.h"

static const char *float_setting(const quant_policy *p, const node_rule *rule) {
    if (p->mode != MODE_STATIC)
        return "this mode computes in float";
    /* These two only take away int8 forms that such a target does not have. */
    if (!rule || (rule->kind == RULE_EXCLUDE_GROUP &&
                  (strcmp(rule->name, "attention") == 0 || strcmp(rule->name, "recurrent") == 0)))
        return NULL;
    return is_static_config(rule->config) ? NULL : "it would leave nodes in float";
}

/* What the observer asks for that the target's own does not allow; NULL if nothing. */
static const char *excess_of(const observer_attrs *asked, const observer_attrs *own) {
    observer_attrs whole = *own;
    whole.reduce_range = false;
    int exponent = 0;
    if (asked->dtype != own->dtype)
        return "another type";
    encoding e = observer_encoding(asked);
    encoding most = observer_encoding(&whole);
    bool is_fixed = asked->scale != 0;
    if (e.qmin < most.qmin || e.qmax > most.qmax)
        return "a wider range of codes";
    if (own->symmetric &&
        (is_fixed ? asked->zero_point != observer_qparams(own, (value_range){0}).zero_point
                  : !asked->symmetric))
        return "a zero point";
    if (own->power_of_two &&
        (is_fixed ? frexpf(asked->scale, &exponent) != 0.5F : !asked->power_of_two))
        return "scales that are not powers of two";
    if (asked->per_channel && (!own->per_channel || asked->axis != own->axis))
        return "more scales, or scales along another axis";
    return asked->dynamic != own->dynamic ? "dynamic ranges" : NULL;
}

static void check_observer_fits(const quant_policy *p, const observer *asked, const observer *own,
                                const char *what) {
    const quant_target *t = p->target;
    bool is_float = !observer_is_integer(&asked->attrs);
    const char *excess = is_float ? (t->forbids_float ? "floats" : NULL)
                         : t->def->flags & FXQ_TARGET_ANY_ENCODING
                             ? NULL
                             : excess_of(&asked->attrs, &own->attrs);
    if (excess)
        error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED, "the %s of target '%s' cannot have %s", what,
                  t->def->name, excess);
}

static void check_config_fits(const quant_policy *p, const observer *activation,
                              const observer *weight) {
    const quant_target *t = p->target;
    bool is_dynamic = activation->attrs.dynamic && has_dynamic_activations(t);
    check_observer_fits(p, activation, is_dynamic ? &t->dynamic_activation : &t->activation,
                        "activations");
    check_observer_fits(p, weight, &t->weight, "weights");
}

void check_settings_fit(const quant_policy *p) {
    const quant_target *t = p->target;
    const node_rule *rule = p->rules.count ? &p->rules.at[p->rules.count - 1] : NULL;
    const char *reason = t->forbids_float ? float_setting(p, rule) : NULL;
    if (reason)
        error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED, "%s, which target '%s' forbids", reason,
                  t->def->name);
    check_config_fits(p,
                      p->mode == MODE_DYNAMIC && has_dynamic_activations(t) ? &p->dynamic_activation
                                                                            : &p->activation,
                      &p->weight);
    if (rule && rule->config)
        check_config_fits(p, &rule->config->activation, &rule->config->weight);
    /* The native form uses every code of a type, and its parameters are no constants. */
    if (p->native &&
        (t->def->arithmetic.bias != FXQ_F32 || !(t->def->flags & FXQ_TARGET_ANY_ENCODING)))
        error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED, "target '%s' has no native form",
                  t->def->name);
}
