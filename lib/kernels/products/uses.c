/* Which of the marked code in list.c and ../tiles/ a product can reach. */
#include "kernels/uses.h"

#include "kernels/products/panels.h"

#include <string.h>

static const char *const digits[] = {"0", "1", "2", "3", "4"};

static void speak_for_tiles(code_uses *u) {
    static const char *const groups[] = {"product", "form",  "dense", "ending",
                                         "width",   "extra", "window"};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        speak_for(u, groups[i]);
}

static void use_any_float_layer(code_uses *u, bool is_dense) {
    speak_for_tiles(u);
    use_item(u, "form", "FLOATS");
    use_item(u, "ending", "FLOATS_AS_THEY_ARE");
    for (size_t i = 1; i < COUNT_OF(digits); i++)
        use_item(u, is_dense ? "width" : "window", digits[i]);
    if (is_dense) {
        use_item(u, "dense", "FLOATS");
        use_item(u, "extra", "deep");
    }
}

void matrix_uses(code_uses *u) {
    use_any_float_layer(u, true);
}

void dynamic_linear_uses(code_uses *u, const kernel_set *isa) {
    speak_for_tiles(u);
    for (const product_list *list = isa->products; list; list = list->rest)
        use_item(u, "product", arena_format(u->arena, "CODES_dense_%s", list->name));
    use_item(u, "form", "CODES");
    use_item(u, "dense", "CODES");
    use_item(u, "ending", "FLOATS_BY_ROW");
    for (size_t i = 1; i < COUNT_OF(digits); i++)
        use_item(u, "width", digits[i]);
}

/* As the `ways` of ../tiles/depthwise.c. */
static void use_depthwise(code_uses *u, const product *p, const product_sizes *s,
                          bool has_zero_points) {
    use_item(u, "window", "any");
    if (!has_zero_points && window_can_slide(&s->y, &s->x, p->tile.depth))
        use_item(u, "window", s->x.stride == 1 ? "by_one" : "by_two");
    else
        use_item(u, "window", p->weight_type == FXQ_F32 ? "floats" : "codes");
}

/* Marks the row of the instruction set's list, and what its method needs for such a window. */
static const product *use_product(code_uses *u, const kernel_set *isa, int64_t index,
                                  const product_plan *plan, bool has_zero_points) {
    const product_list *list = isa->products;
    for (; index >= list->count; list = list->rest)
        index -= list->count;
    const product *p = &list->rows[index];
    const char *method = p->method->name;
    const char *form = p->weight_type == FXQ_F32 ? "FLOATS" : "CODES";
    const product_sizes *sizes = &((const direct_plan *)plan)->sizes;
    const window_axis *x = &sizes->x;
    speak_for_tiles(u);
    use_item(u, "product", arena_format(u->arena, "%s_%s_%s", form, method, list->name));
    use_item(u, "form", form);
    if (strcmp(method, "square") == 0)
        use_item(u, "window", arena_format(u->arena, "%d_by_%d", (int)x->taps, (int)x->stride));
    else if (strcmp(method, "depthwise") == 0)
        use_depthwise(u, p, sizes, has_zero_points);
    else
        use_item(u, "dense", form);
    if (strcmp(method, "winograd") == 0 && p->weight_type != FXQ_F32)
        use_item(u, "dense", "PAIRS");
    return p;
}

void computed_uses(code_uses *u, const kernel_set *isa, const computed_plan *plan) {
    use_product(u, isa, plan->product, &plan->plan, false);
    use_any_float_layer(u, !is_depthwise(&plan->weights));
}

/* As ending_of() in ../tiles/endings.h. */
static const char *ending_name(const product_epilogue *e, bool has_residual) {
    if (e->kind == PRODUCT_CODES_TO_CODES)
        return has_residual ? "CODES_PLUS_RESIDUAL" : "CODES_ALONE";
    return e->kind == PRODUCT_FLOAT ? "FLOATS_AS_THEY_ARE"
           : e->per_row             ? "FLOATS_BY_ROW"
                                    : "FLOATS_ALIKE";
}

bool product_uses(code_uses *u, const kernel_set *isa, const void *packed, const product_plan *plan,
                  bool has_residual) {
    const packed_panels *l = packed;
    const product_epilogue *e = &l->epilogue;
    const product *p = use_product(u, isa, l->header.product, plan, l->zero_points);
    if (e->curve.kind == CURVE_NONE)
        use_item(u, "ending", ending_name(e, has_residual));
    else
        use_item(u, "ending", e->kind == PRODUCT_CODES_TO_CODES ? "curve_codes" : "curve_floats");
    const char *widths = strcmp(p->method->name, "depthwise") == 0 ? "window" : "width";
    for (int64_t i = 0; i < l->panel_count; i++)
        use_item(u, widths, digits[panel_at(l, i)->width / p->tile.lanes]);
    if (e->kind == PRODUCT_FLOAT && l->runs_x * l->runs_y * l->run_words > LONGEST_CHAIN)
        use_item(u, "extra", "deep");
    return e->per_row;
}
