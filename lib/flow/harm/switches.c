/* The twin's switches: arguments that hold either a float value or its quantized form. */
#include "flow/harm/twin.h"

void flip(const toggle_list *list, size_t group) {
    for (size_t i = 0; i < list->count; i++) {
        toggle *s = &list->at[i];
        fxq_node *held = s->slot->value;
        if (s->group == group) {
            use_set(s->slot, s->other);
            s->other = held;
        }
    }
}

void twin_add_switch(twin *t, use *slot, fxq_node *exact, const fxq_node *layer,
                     bool is_quantized) {
    map_entry *number = map_insert(&t->layer_numbers, &t->arena, node_label(layer));
    if (number && !number->number &&
        VEC_PUSH(&t->arena, &t->layers, ((twin_layer){layer, node_label(layer)})))
        number->number = (int64_t)t->layers.count;
    if (!number || failed(t->arena.ctx))
        return;
    size_t group = (size_t)number->number - 1;
    t->layers.at[group].is_quantized |= is_quantized;
    if (VEC_PUSH(&t->arena, &t->switches, ((toggle){slot, slot->value, group})))
        use_set(slot, exact);
}
