/* Asking for a run's sizes, and running in the caller's buffers and arena. */
#include "faults/job_parts.h"

/* Each takes f32[n], and gives "y" and one more output. */
const char lent_layers[] = "fxir 1\n%x = placeholder : f32[n]\n%s = cumsum(%x)\n%y = "
                           "softmax(%s)\noutput(\"y\" = %y, \"again\" = %y)";
const char lent_loop[] = "fxir 1\n%x = placeholder : f32[n]\n%trip = loop(%x, most=3)\n%v = "
                         "loop_value(%trip, shape=[n])\n"
                         "%next = mul(%v, %x)\n%trips = repeat(%trip, none, %next, %v)\n"
                         "%y = loop_value(%trips, slot=1, shape=[3, n])\noutput(\"y\" = %y, %x)";
const char lent_state[] =
    "fxir 1\n%x = placeholder : f32[n]\n%past = placeholder : f32[p]\n%next = concat(%past, %x)\n"
    "%y = cumsum(%next)\noutput(\"y\" = %y, \"next\" = %next)";

static float values[] = {1, -2, 3, 4};
static const fxq_tensor x = {FXQ_F32, 1, {COUNT_OF(values)}, values};

/* Gives "y", which lies in `results`. */
static const fxq_tensor *run_once(fxq_session *s, float results[2][16]) {
    static _Alignas(FXQ_ARENA_ALIGNMENT) char block[1 << 14];
    const fxq_buffer outputs[] = {{results[0], sizeof *results}, {results[1], sizeof *results}};
    size_t bytes = 0;
    fxq_run_sizes(s, &(fxq_tensor){x.dtype, x.rank, {x.shape[0]}}, 1, &bytes);
    ck_assert_uint_le(bytes, sizeof block);
    const fxq_tensor *y = fxq_run_into(s, &x, 1, outputs, 2, &(fxq_buffer){block, bytes});
    ck_assert(!y == failed(ctx));
    return y;
}

static fxq_session *session_for(const fxq_program *program, const char *source) {
    static const char *const pair = "next=past";
    fxq_session *s =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    if (source == lent_state)
        fxq_keep_state(s, &(fxq_state_options){sizeof(fxq_state_options), &pair, 1});
    return s;
}

void run_in_own_arena(const void *source) {
    float results[2][2][16];
    fxq_graph *g = fxq_parse(ctx, source);
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *s = session_for(program, source);
    const bool is_open = !failed(ctx);
    note_tensor(run_once(s, results[0]));
    if (is_open && failed(ctx)) {
        const kept_error e = take_error();
        fxq_session *fresh = session_for(program, source);
        ck_assert(same_bytes(run_once(s, results[0]), run_once(fresh, results[1])));
        fxq_session_free(fresh);
        fxq_error_set(ctx, e.status, e.message);
    }
    fxq_session_free(s);
    fxq_program_free(program);
    fxq_graph_free(g);
}
