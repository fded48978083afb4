#include "flow/verdict/judge.h"

#include "base/os/float_mode.h"
#include "base/progress.h"
#include "flow/harm/twin.h"
#include "flow/measure/batch_axis.h"
#include "flow/stream.h"
#include "flow/verdict/heads.h"
#include "flow/verdict/sound.h"
#include "pass/pass.h"
#include "quant/blocks/convert.h"

enum { MOST_KEPT_BYTES = 32 << 20, MOST_DECISIONS = 1 << 19, LEAST_DECISIONS_OF_A_CALL = 256 };

bool judge_open(judge *j, fxq_graph *exact, const fxq_samples *samples,
                const fxq_quantize_options *running) {
    *j = (judge){{.ctx = exact ? exact->ctx : NULL}, exact, .running = *running};
    if (!exact)
        return false;
    j->output_count = exact->output->arg_count;
    j->padding = (padding){&j->arena, exact};
    if (samples_open(&j->arena, exact, samples, &j->samples))
        j->readings = expose_evidence(&j->arena, exact);
    return !failed(exact->ctx);
}

bool judges_tokens(const judge *j) {
    for (int i = 0; j->readings && i < j->output_count; i++)
        if (j->readings[i].predicts_tokens)
            return true;
    return false;
}

void judge_close(judge *j) {
    runner_close(&j->exact);
    fxq_graph_free(j->graph);
    arena_free(&j->arena);
}

/* The first are kept at any size, since every trial of a search scores that sample. */
static const fxq_tensor *keep_if_room(judge *j, const fxq_tensor *tensors, int count) {
    uint64_t bytes = 0;
    for (int i = 0; tensors && i < count; i++)
        bytes += tensor_bytes(&tensors[i]) + sizeof *tensors;
    if (!tensors || (j->kept_bytes && j->kept_bytes + bytes > MOST_KEPT_BYTES))
        return NULL;
    j->kept_bytes += bytes;
    return copy_tensors(&j->arena, tensors, count);
}

void judge_pick(judge *j, pick_list *picks, scored_call call, const fxq_tensor *inputs,
                const fxq_tensor *expected) {
    pick p = {call, .expected = keep_if_room(j, expected, j->graph->output->arg_count)};
    /* Outputs cost far more to make again, so half of the room is theirs alone. */
    if (j->kept_bytes < MOST_KEPT_BYTES / 2)
        p.inputs = keep_if_room(j, inputs, (int)j->graph->inputs.count);
    (void)VEC_PUSH(&j->arena, picks, p);
}

pick_list judge_pick_evenly(judge *j, int64_t most) {
    pick_list picks = {0};
    int64_t count = min64(most, j->samples.count);
    for (int64_t i = 0; i < count && !failed(j->arena.ctx); i++) {
        int64_t index = (int64_t)((double)i * ((double)j->samples.count / (double)count));
        judge_pick(j, &picks, (scored_call){index, true}, NULL, NULL);
    }
    return picks;
}

static const fxq_tensor *run_exact(void *user, const fxq_tensor *inputs) {
    judge *j = user;
    if (!j->exact.session)
        j->exact = runner_open(graph_clone_unindexed(j->graph), &j->running, NULL);
    return runner_run_seeded(&j->exact, inputs, j->seed);
}

static int64_t rows_of_call(judge *j, const fxq_tensor *inputs) {
    int64_t rows = j->graph->inputs.count && inputs->rank ? inputs->shape[0] : 1;
    if (rows > 1 && j->rows == ROWS_UNKNOWN)
        j->rows = find_batch_axis(j->graph).leads_outputs ? ROWS_APART : ROWS_JOINED;
    return rows > 1 && j->rows == ROWS_APART ? rows : 1;
}

typedef struct scoring {
    judge *judge;
    arena *arena;
    tally *tallies;
    const reading *readings; /* the candidate's */
    runner candidate;
    follower follower; /* runs the candidate */
    int64_t most_decisions;
} scoring;

static compared compared_at(const judge *j, int index, const fxq_tensor *expected,
                            const fxq_tensor *actual) {
    return (compared){&expected[index], actual,
                      positions_in(&j->padding, arg(j->graph->output, index), &expected[index])};
}

static void score_outputs(scoring *s, scored_call call, const fxq_tensor *inputs,
                          const fxq_tensor *expected, const fxq_tensor *actual) {
    const judge *j = s->judge;
    const int64_t rows = rows_of_call(s->judge, inputs);
    for (int i = 0; i < j->output_count; i++) {
        const reading *ours = &j->readings[i];
        const reading *theirs = &s->readings[i];
        bool may_vary =
            expected[i].rank == actual[i].rank && !is_concrete(arg(j->graph->output, i)->results);
        if (!same_shape(&expected[i], &actual[i]) && !may_vary) {
            error_set(s->arena->ctx, FXQ_ERROR_INVALID, "the shapes of output '%s' differ",
                      j->graph->output_names.at[i]);
            return;
        }
        bool is_traced_alike = theirs->evidence != i && theirs->decides == ours->decides;
        const fxq_tensor *evidence = ours->evidence == i ? &actual[i]
                                     : is_traced_alike   ? &actual[theirs->evidence]
                                                         : NULL;
        tally_add(s->arena, &s->tallies[i], call, rows, compared_at(j, i, expected, &actual[i]),
                  compared_at(j, ours->evidence, expected, evidence), s->most_decisions);
        tally_add_heads(s->arena, &s->tallies[i], call, expected, theirs, actual);
        if (ours->kind == FXQ_READ_AS_NUMBERS && !ours->is_probability &&
            is_synthesized_sound(j->graph, inputs, &expected[i]))
            tally_add_sound(s->arena->ctx, &s->tallies[i], call,
                            (compared){&expected[i], &actual[i]});
    }
}

static void score_call(scoring *s, pick *p) {
    judge *j = s->judge;
    fxq_context *ctx = j->arena.ctx;
    int output_count = j->graph->output->arg_count;
    follow_up_to(&s->follower, p->call.index);
    const fxq_tensor *inputs =
        p->inputs ? p->inputs : samples_read(ctx, &j->samples, p->call.index);
    j->seed = sample_seed(j->graph, inputs);
    const fxq_tensor *expected = p->expected ? p->expected : run_exact(j, inputs);
    arena scratch = {.ctx = ctx};
    if (expected && !p->expected) {
        p->expected = keep_if_room(j, expected, output_count);
        expected = p->expected ? p->expected : copy_tensors(&scratch, expected, output_count);
    }
    if (inputs && expected)
        padding_update(&j->padding, inputs, expected, run_exact, j);
    const fxq_tensor *actual = expected ? follow(&s->follower, p->call.index, inputs) : NULL;
    if (actual)
        score_outputs(s, p->call, inputs, expected, actual);
    else if (inputs && !must_stop(ctx))
        blame_sample(ctx, p->call.index);
    arena_free(&scratch);
}

tally *judge_score(judge *j, arena *a, fxq_graph *candidate, const pick_list *picks, size_t most) {
    size_t count = picks->count < most ? picks->count : most;
    scoring s = {j, a, ARENA_NEW(a, tally, j->output_count + 1),
                 candidate && !failed(a->ctx) ? expose_evidence(a, candidate) : NULL,
                 .most_decisions =
                     max64(MOST_DECISIONS / max64((int64_t)count, 1), LEAST_DECISIONS_OF_A_CALL)};
    /* Evidence is found by the float ops' names, so it comes first. */
    s.candidate = runner_open(j->policy ? lower_to_judge(candidate, j->policy) : candidate,
                              &j->running, NULL);
    s.follower = follower_of(a, &j->samples, &s.candidate);
    for (int i = 0; i < j->output_count && !failed(a->ctx); i++) {
        s.tallies[i].reading = j->readings[i];
        if (j->readings[i].head_count)
            s.tallies[i].heads = ARENA_NEW(a, tally, j->readings[i].head_count);
    }
    progress_begin(a->ctx, "comparing outputs", (int64_t)count);
    for (size_t i = 0; i < count && progress_announce(a->ctx, (int64_t)i); i++)
        score_call(&s, &picks->at[i * picks->count / count]);
    progress_end(a->ctx);
    runner_close(&s.candidate);
    for (int i = 0; i < j->output_count && !failed(a->ctx); i++)
        tally_close(a, &s.tallies[i]);
    return failed(a->ctx) ? NULL : s.tallies;
}

typedef struct owned_verdict {
    fxq_verdict verdict; /* first, so that the caller's pointer is ours */
    arena arena;
} owned_verdict;

arena *verdict_arena(fxq_verdict *v) {
    return &((owned_verdict *)v)->arena;
}

fxq_verdict *verdict_new(fxq_context *ctx, const judge *j, const tally *tallies,
                         const standard *good) {
    owned_verdict *own = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *own);
    if (!own)
        return NULL;
    own->arena.ctx = ctx;
    fxq_verdict *v = &own->verdict;
    int count = tallies ? j->output_count : 0;
    const fxq_output_verdict **outputs =
        ARENA_NEW(&own->arena, const fxq_output_verdict *, count + 1);
    *v = (fxq_verdict){sizeof *v, .output_count = count, .outputs = outputs};
    for (int i = 0; i < count && !failed(ctx); i++) {
        fxq_output_verdict output =
            tally_verdict(&own->arena, &tallies[i], j->graph->output_names.at[i], good);
        outputs[i] = arena_copy(&own->arena, &output, sizeof output);
        v->grade = output.grade > v->grade ? output.grade : v->grade;
        v->samples = max64(v->samples, tallies[i].new_samples);
        if (!v->no_basis && has_unjudged_head(&tallies[i]))
            v->no_basis = arena_format(&own->arena,
                                       "output '%.200s' could not be judged: its layers after a "
                                       "selection had no rows to compare",
                                       j->graph->output_names.at[i]);
    }
    if (!failed(ctx))
        return v;
    fxq_verdict_free(v);
    return NULL;
}

void fxq_verdict_free(fxq_verdict *verdict) {
    if (!verdict)
        return;
    fxq_context *ctx = verdict_arena(verdict)->ctx;
    arena_free(verdict_arena(verdict));
    mem_free(ctx, verdict);
}

static fxq_graph *simplified(fxq_graph *g) {
    if (g)
        pass_run(g, &pass_simplify);
    return g;
}

fxq_verdict *fxq_judge(const fxq_graph *exact, const fxq_graph *quantized,
                       const fxq_samples *samples, const fxq_judge_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(exact);
    fxq_judge_options o;
    if (failed(ctx) || !options_read(ctx, &o, sizeof o, options) ||
        !check_comparable(exact, quantized))
        return NULL;
    if (o.most_samples < 0)
        error_set(ctx, FXQ_ERROR_INVALID, "the number of samples cannot be negative");
    judge j;
    tally *tallies = NULL;
    if (judge_open(&j, simplified(fxq_graph_clone(exact)), samples,
                   &(fxq_quantize_options){.threads = o.threads, .isa = o.isa})) {
        pick_list picks = judge_pick_evenly(&j, o.most_samples ? o.most_samples : INT64_MAX);
        j.kept_bytes = MOST_KEPT_BYTES; /* each sample is scored once */
        tallies = judge_score(&j, &j.arena, simplified(with_inputs_like(quantized, exact)), &picks,
                              SIZE_MAX);
    }
    standard good = has_four_bit_weights(quantized) ? for_four_bits(good_standard) : good_standard;
    fxq_verdict *v = verdict_new(ctx, &j, tallies, &good);
    judge_close(&j);
    return v;
}
