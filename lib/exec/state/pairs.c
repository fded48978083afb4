/* Matching "OUTPUT=INPUT" against a graph's names. */
#include "exec/state/state.h"

#include "ir/formats/print.h"

/* Matching tries every way to share a name among the stars. */
enum { MOST_STARS = 3 };

static const char usual_pair[] = "present.*=past_key_values.*";

/* Steps over the pattern's text up to a star or to `end`. False if the name differs. */
static bool skip_text(const char **pattern, const char **name, char end) {
    for (; **pattern != end && **pattern != '*'; ++*pattern, ++*name)
        if (**pattern != **name)
            return false;
    return true;
}

/* `left` ends at "=". The two patterns have equally many stars. */
static bool names_match(const char *left, const char *output, const char *right,
                        const char *input) {
    if (!skip_text(&left, &output, '=') || !skip_text(&right, &input, 0))
        return false;
    if (*left != '*')
        return !*output && !*input;
    for (; !names_match(left + 1, output, right + 1, input); output++, input++)
        if (!*output || *output != *input)
            return false;
    return true;
}

static bool is_well_formed(const char *pair) {
    const char *sign = strchr(pair, '=');
    int stars[2] = {0};
    for (const char *c = pair; sign && *c; c++)
        stars[c > sign] += *c == '*';
    return sign && sign > pair && sign[1] && stars[0] == stars[1] && stars[0] <= MOST_STARS;
}

static bool check_types(fxq_context *ctx, const fxq_graph *g, int output, const fxq_node *input) {
    const fxq_tensor *from = arg(g->output, output)->results;
    const fxq_tensor *to = input->results;
    bool fits = from->dtype == to->dtype && from->rank == to->rank;
    for (int axis = 0; fits && axis < to->rank; axis++)
        fits = from->shape[axis] == to->shape[axis] || !dim_is_constant(from->shape[axis]) ||
               !dim_is_constant(to->shape[axis]);
    if (fits)
        return true;
    text message = {.ctx = ctx};
    text_format(&message, "output '%s' is ", g->output_names.at[output]);
    type_print(&message, &g->dims, from);
    text_format(&message, ", but input '%s' is ", input->target);
    type_print(&message, &g->dims, to);
    error_set(ctx, FXQ_ERROR_INVALID, "%s", text_string(&message));
    text_free(&message);
    return false;
}

static bool match_pair(fxq_context *ctx, const fxq_graph *g, const char *pair, int *sources) {
    if (!is_well_formed(pair))
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "expected OUTPUT=INPUT, with as many `*` on each side, and at most %d",
                    MOST_STARS);
    bool found = false;
    for (size_t i = 0; i < g->inputs.count; i++) {
        const fxq_node *input = g->inputs.at[i];
        for (int k = 0; k < g->output->arg_count; k++) {
            if (!names_match(pair, g->output_names.at[k], strchr(pair, '=') + 1, input->target))
                continue;
            if (sources[i] >= 0 && sources[i] != k)
                return FAIL(ctx, FXQ_ERROR_INVALID, "input '%s' already comes from output '%s'",
                            input->target, g->output_names.at[sources[i]]);
            if (!check_types(ctx, g, k, input))
                return false;
            sources[i] = k;
            found = true;
        }
    }
    return found || FAIL(ctx, FXQ_ERROR_INVALID, "the model has no output and input of such names");
}

bool state_match(fxq_context *ctx, const fxq_graph *g, const fxq_state_options *options,
                 int *sources) {
    if (options->pair_count < 0 || options->cache_limit < 0)
        return FAIL(ctx, FXQ_ERROR_INVALID, "`pair_count` and `cache_limit` cannot be negative");
    for (size_t i = 0; i < g->inputs.count; i++)
        sources[i] = filling_of(g->inputs.at[i]) ? FXQ_INPUT_FILLED : FXQ_INPUT_GIVEN;
    for (int64_t i = 0; i < options->pair_count || i == 0; i++) {
        const char *pair = !options->pair_count ? usual_pair
                           : options->pairs     ? options->pairs[i]
                                                : NULL;
        if (!check_given(ctx, pair, "a state's pair"))
            return false;
        if (!match_pair(ctx, g, pair, sources)) {
            error_prefix(ctx, "state '%s'", pair);
            return false;
        }
    }
    return true;
}

fxq_status fxq_state_sources(const fxq_graph *graph, const fxq_state_options *options,
                             int *sources) {
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_state_options own;
    if (!failed(ctx) && options_read(ctx, &own, sizeof own, options) &&
        check_given(ctx, sources, "room for the sources"))
        state_match(ctx, graph, &own, sources);
    return status_of(ctx);
}
