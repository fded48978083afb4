#include "support/support.h"

#include "base/os/system.h"
#include "exec/program.h"

#include <stdarg.h>

enum { EXIT_SKIPPED = 77 };

fxq_context *ctx;
arena *scratch;
text warnings;
memory_log memory;
const char *suite_name;

/* The helpers' own memory is not counted. */
static fxq_context *plain;
static arena own;
static VEC(fxq_graph *) graphs;
static VEC(fxq_program *) programs;
static VEC(fxq_session *) sessions;

static void *counted_allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    if (++memory.allocations == memory.fail_at)
        return NULL;
    memory.live++;
    void *block = alignment == MEMORY_ALIGNMENT ? system_allocate(bytes) : NULL;
    return block ? memset(block, 0xab, bytes) : NULL;
}

static void counted_release(void *user, void *block) {
    (void)user;
    memory.live--;
    system_release(block);
}

static void note_warning(void *user, const char *message) {
    text_format(user, "%s\n", message);
}

/* Where there is no fork(), tests share a process, and one that failed was not torn down. */
static void set_up(void) {
    free_random_tensors();
    memset(&graphs, 0, sizeof graphs);
    memset(&programs, 0, sizeof programs);
    memset(&sessions, 0, sizeof sessions);
    memory = (memory_log){0};
    session_flags = 0;
    plain = fxq_context_new(NULL);
    own = (arena){.ctx = plain};
    warnings = (text){.ctx = plain};
    scratch = &own;
    ctx = fxq_context_new(&(fxq_context_options){sizeof(fxq_context_options), &warnings,
                                                 counted_allocate, counted_release, note_warning});
    enter_new_folder();
    seed(1);
}

static void tear_down(void) {
    assert_ok();
    while (sessions.count)
        fxq_session_free(sessions.at[--sessions.count]);
    while (programs.count)
        fxq_program_free(programs.at[--programs.count]);
    while (graphs.count)
        fxq_graph_free(graphs.at[--graphs.count]);
    fxq_context_free(ctx);
    text_free(&warnings);
    free_random_tensors();
    arena_free(&own);
    fxq_context_free(plain);
    remove_folder();
    ck_assert_msg(memory.live == 0, "%ld blocks leaked", memory.live);
}

void assert_contains(const char *whole, const char *part) {
    ck_assert_msg(strstr(whole, part), "expected \"%s\" in: %.1500s", part, whole);
}

void assert_bad_input(const char *part) {
    fxq_status code = fxq_error_status(ctx);
    assert_refusal(
        code == FXQ_ERROR_INVALID || code == FXQ_ERROR_UNSUPPORTED ? code : FXQ_ERROR_FORMAT, part);
}

void assert_error(const char *part) {
    static const char *const tags[] = {[FXQ_ERROR_IO] = "[io] ",
                                       [FXQ_ERROR_FORMAT] = "[format] ",
                                       [FXQ_ERROR_UNSUPPORTED] = "[unsupported] "};
    for (size_t code = 0; code < COUNT_OF(tags); code++) {
        if (tags[code] && strncmp(part, tags[code], strlen(tags[code])) == 0) {
            assert_refusal((fxq_status)code, part + strlen(tags[code]));
            return;
        }
    }
    assert_refusal(FXQ_ERROR_INVALID, part);
}

void assert_refusal(fxq_status code, const char *part) {
    ck_assert_msg(fxq_error_status(ctx) == code, "expected error %d with \"%s\", not %d: %.900s",
                  code, part, fxq_error_status(ctx), fxq_error_message(ctx));
    assert_contains(fxq_error_message(ctx), part);
    fxq_error_clear(ctx);
}

fxq_graph *keep(fxq_graph *g) {
    ck_assert(VEC_PUSH(scratch, &graphs, g));
    return g;
}

fxq_graph *parse(const char *format, ...) {
    char *body = NULL;
    va_list args;
    va_start(args, format);
    ck_assert(vasprintf(&body, format, args) >= 0);
    va_end(args);
    fxq_graph *g = keep(fxq_parse(ctx, arena_format(scratch, "fxir 1\n%s", body)));
    free(body);
    return g;
}

const char *text_of(const fxq_graph *g, unsigned flags) {
    char *printed = fxq_graph_text(g, flags);
    assert_ok();
    const char *copy = arena_string(scratch, printed);
    fxq_text_free(ctx, printed);
    return copy;
}

fxq_node *node_named(const fxq_graph *g, const char *name) {
    EACH_NODE(n, g) {
        if (strcmp(n->name, name) == 0)
            return n;
    }
    ck_abort_msg("there is no node %%%s", name);
    abort();
}

int count_ops(const fxq_graph *g, const char *op) {
    int count = 0;
    EACH_NODE(n, g) {
        count += n->op && strcmp(n->target, op) == 0;
    }
    return count;
}

uint64_t session_flags;

static fxq_session *session_of(fxq_program *program, int threads) {
    fxq_session *s = fxq_session_new(
        ctx, program,
        &(fxq_session_options){sizeof(fxq_session_options), threads, .flags = session_flags});
    ck_assert(VEC_PUSH(scratch, &programs, program) && VEC_PUSH(scratch, &sessions, s));
    return s;
}

const fxq_tensor *interpret(const fxq_graph *g, const fxq_tensor *inputs) {
    assert_ok();
    return fxq_run(session_of(program_new(fxq_graph_clone(g)), 1), inputs,
                   fxq_graph_input_count(g));
}

fxq_session *open_session(const fxq_graph *g, const char *backend, const char *isa, int threads) {
    return session_of(
        fxq_compile(g, &(fxq_compile_options){sizeof(fxq_compile_options), backend, isa}), threads);
}

const fxq_tensor *run_on(const fxq_graph *g, const fxq_tensor *inputs, const char *backend,
                         const char *isa, int threads) {
    assert_ok();
    return fxq_run(open_session(g, backend, isa, threads), inputs, fxq_graph_input_count(g));
}

int main(int argc, char **argv) {
    suite_name = argc ? argv[argc - 1] : "";
    Suite *suite = suite_create(suite_name);
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, 300);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int status = srunner_ntests_failed(runner) ? EXIT_FAILURE
                 : srunner_ntests_run(runner)  ? EXIT_SUCCESS
                                               : EXIT_SKIPPED;
    srunner_free(runner);
    if (status == EXIT_SKIPPED)
        printf(
            "skipped: this suite's data is missing; docs/testing.md says where it is looked for\n");
    return status;
}
