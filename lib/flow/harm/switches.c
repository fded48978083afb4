/* The twin's switches: arguments that hold either a float value or its quantized form. */
#include "flow/harm/twin.h"
#include "ops/attention.h"
#include "ops/recurrent.h"

static void flip_one(toggle *s) {
    fxq_node *held = s->slot->value;
    if (!s->other) {
        const fxq_node *n = s->slot->user;
        int *int8 = is_recurrent(n) ? &((recurrent_attrs *)n->attrs)->int8
                                    : &((attention_attrs *)n->attrs)->int8;
        *int8 = !*int8;
        return;
    }
    use_set(s->slot, s->other);
    s->other = held;
}

void flip(const toggle_list *list, size_t group) {
    for (size_t i = 0; i < list->count; i++)
        if (list->at[i].group == group)
            flip_one(&list->at[i]);
}

/* Gives the toggle to the layer, and flips it from quantized to float. */
static void add_toggle(twin *t, toggle s, const fxq_node *layer, bool is_quantized) {
    map_entry *number = map_insert(&t->layer_numbers, &t->arena, node_label(layer));
    if (number && !number->number &&
        VEC_PUSH(&t->arena, &t->layers, ((twin_layer){layer, node_label(layer)})))
        number->number = (int64_t)t->layers.count;
    if (!number || failed(t->arena.ctx))
        return;
    s.group = (size_t)number->number - 1;
    t->layers.at[s.group].is_quantized |= is_quantized;
    if (VEC_PUSH(&t->arena, &t->switches, s))
        flip_one(&t->switches.at[t->switches.count - 1]);
}

void twin_add_switch(twin *t, use *slot, fxq_node *exact, const fxq_node *layer,
                     bool is_quantized) {
    add_toggle(t, (toggle){slot, exact}, layer, is_quantized);
}

void twin_add_flag_switch(twin *t, fxq_node *n) {
    add_toggle(t, (toggle){n->args}, n, true);
}
