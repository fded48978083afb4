/* Showing a verdict, for quantize and compare. */
#include "cli.h"

#include <math.h>

enum { MOST_OUTPUTS_SHOWN = 5 };

static const char *const readings[] = {"numbers", "scores", "labels"};
static const char *const grades[] = {"good", "poor", "useless"};

/* Labels have no decibels, and come first within their grade if any disagree. Caches come last. */
static double rank_of(const fxq_output_verdict *o) {
    return !isnan(o->expected_db) ? o->expected_db : o->agreement < 1 ? -INFINITY : INFINITY;
}

static int worst_first(const void *left, const void *right) {
    const fxq_output_verdict *a = *(const fxq_output_verdict *const *)left;
    const fxq_output_verdict *b = *(const fxq_output_verdict *const *)right;
    return a->grade != b->grade         ? (int)b->grade - (int)a->grade
           : a->is_cache != b->is_cache ? a->is_cache - b->is_cache
           : rank_of(a) != rank_of(b)   ? (rank_of(a) > rank_of(b)) - (rank_of(a) < rank_of(b))
                                        : strcmp(a->name, b->name);
}

/* Without a basis a model can be seen to fail, but not to be good. */
static const char *grade_name(fxq_grade grade, bool has_basis) {
    return has_basis || grade != FXQ_GRADE_GOOD ? grades[grade] : NULL;
}

static json_t *json_of(const fxq_output_verdict *o, bool has_basis) {
    return json_pack(
        "{so so so so so sI ss ss? so sI sI so sb so}", "name", json_name(o->name), "sqnr_db",
        json_decibels(has_basis ? o->expected_db : NAN), "typical_sqnr_db",
        json_decibels(o->typical_db), "worst_sqnr_db", json_decibels(o->worst_db), "pooled_sqnr_db",
        json_decibels(o->pooled_db), "worst_sample", (json_int_t)o->worst_sample, "read_as",
        readings[o->reading], "grade", grade_name(o->grade, has_basis), "agreement",
        isnan(o->agreement) ? json_null() : json_real(o->agreement), "clear_decisions",
        (json_int_t)o->clear_decisions, "changed_decisions", (json_int_t)o->changed_decisions,
        "kl_nats", isfinite(o->kl_nats) ? json_real(o->kl_nats) : json_null(), "is_cache",
        o->is_cache, "spectral_distance_db",
        isfinite(o->spectral_distance_db) ? json_real(o->spectral_distance_db) : json_null());
}

static void print_conclusion(job *j, const fxq_verdict *v, fxq_grade grade, bool is_forecast) {
    const char *plural = v->samples == 1 ? "" : "s";
    if (v->no_basis)
        say(j, "%-15snone, since %s; new data may do worse than the above\n", "verdict",
            v->no_basis);
    else
        say(j, "%-15s%s, on %lld sample%s%s\n", "verdict", grades[grade], (long long)v->samples,
            plural, is_forecast ? " that set no range" : "");
}

void report_verdict(job *j, const fxq_verdict *v, bool is_forecast) {
    size_t count = (size_t)v->output_count;
    const fxq_output_verdict **sorted = allocate(j, count + 1, sizeof(const fxq_output_verdict *));
    if (!sorted)
        return;
    json_object_set_new(j->report, "no_basis",
                        v->no_basis ? json_string(v->no_basis) : json_null());
    if (!count) {
        say(j, "%-15snot measured; give samples with --calib to measure it\n", "error");
        return;
    }
    memcpy((void *)sorted, v->outputs, count * sizeof(const fxq_output_verdict *));
    qsort((void *)sorted, count, sizeof(const fxq_output_verdict *), worst_first);
    json_t *outputs = json_array();
    size_t failing = 0;
    size_t graded = 0;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(outputs,
                              json_of(is_forecast ? v->outputs[i] : sorted[i], !v->no_basis));
        failing += sorted[i]->grade != FXQ_GRADE_GOOD;
        graded += !sorted[i]->is_cache;
        if (i < MOST_OUTPUTS_SHOWN && !sorted[i]->is_cache)
            say(j, "%-15s%s  %s\n", "output", sorted[i]->name, sorted[i]->summary);
    }
    if (graded > MOST_OUTPUTS_SHOWN)
        say(j, "%-15sand %zu more that are no worse, which --json lists\n", "",
            graded - MOST_OUTPUTS_SHOWN);
    if (count > graded)
        say(j, "%-15sand %zu of a cache, whose errors show in the logits\n", "", count - graded);
    json_object_update_new(j->report, json_pack("{so ss? sI}", "outputs", outputs, "grade",
                                                grade_name(sorted[0]->grade, !v->no_basis),
                                                "samples", (json_int_t)v->samples));
    print_conclusion(j, v, sorted[0]->grade, is_forecast);
    if (failing && is_forecast)
        note(j, LOG_WARNING,
             "output '%.200s' is far from the float model's (%s)%s; check the samples, try "
             "--min-sqnr, or find the layers at fault with `fxq compare`",
             sorted[0]->name, sorted[0]->summary,
             failing > 1 ? formatted(j, ", as are %zu more", failing - 1) : "");
}
