/* The host's locale, floating-point mode and signals change no result, and are left alone. */
#include "faults/jobs.h"

#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

enum { MOST_JOBS = 128 };

static uint64_t expected[MOST_JOBS];

static void run_as_usual(void) {
    ck_assert_int_le(job_count(), MOST_JOBS);
    prepare_jobs();
    for (int i = 0; i < job_count(); i++)
        expected[i] = run_job(job_at(i));
    assert_ok();
}

static void assert_as_usual(int index, uint64_t digest) {
    ck_assert_msg(!failed(ctx) && digest == expected[index], "%s gives another result: %s",
                  job_at(index)->name, ctx->message);
}

/* The first has Turkish rules of case, where I is not the capital of i. */
static const struct {
    const char *charmap, *source, *half;
    bool is_for_process;
} locales[] = {
    {"ISO-8859-9", "LC_CTYPE\ncopy \"tr_TR\"\nEND LC_CTYPE\nLC_NUMERIC\ndecimal_point \",\"", "0,5",
     true},
    {"ISO-8859-1", "LC_NUMERIC\ndecimal_point \",\"", "0,5"},
    {"UTF-8", "LC_NUMERIC\ndecimal_point \"<U066B>\"",
     "0\xd9\xab"
     "5"},
};

static void enter_locale(int index) {
    const char *source = arena_format(
        scratch, "%s\nthousands_sep \".\"\ngrouping 3;3\nEND LC_NUMERIC\n", locales[index].source);
    write_file("source", source, strlen(source));
    /* Its status also counts the categories that are left out. */
    int status = system(arena_format(scratch, "localedef -c -f %s -i ./source ./foreign 2>log",
                                     locales[index].charmap));
    char folder[256];
    ck_assert(getcwd(folder, sizeof folder) && setenv("LOCPATH", folder, 1) == 0);
    bool entered = setlocale(LC_NUMERIC, "foreign") && (index || setlocale(LC_CTYPE, "foreign"));
    ck_assert_msg(entered, "localedef gave %d: %s", status, read_file("log", NULL));
    if (!locales[index].is_for_process)
        ck_assert(uselocale(duplocale(LC_GLOBAL_LOCALE)) && setlocale(LC_ALL, "C"));
}

static void assert_in_locale(int index) {
    char half[8];
    snprintf(half, sizeof half, "%g", 0.5);
    ck_assert_str_eq(half, locales[index].half);
    ck_assert_str_eq(setlocale(LC_NUMERIC, NULL), locales[index].is_for_process ? "foreign" : "C");
}

static double score_a_half(void *user, const fxq_graph *candidate) {
    (void)candidate;
    assert_in_locale(*(int *)user);
    return 0.5;
}

START_TEST(the_locale_changes_nothing) {
    run_as_usual();
    enter_locale(_i);
    for (int i = 0; i < job_count(); i++) {
        assert_as_usual(i, run_job(job_at(i)));
        assert_in_locale(_i);
    }
    ck_assert(same_but_for_case("SIGMOID", "Sigmoid"));
    fxq_quantize(small_encoder(), NULL,
                 &(fxq_quantize_options){
                     sizeof(fxq_quantize_options), .settings = &(fxq_setting){"dynamic", "true"},
                     .setting_count = 1, .user = &_i, .metric = score_a_half, .floor = 1.5});
    assert_error("scores 0.5, below the floor of 1.5");
    if (!locales[_i].is_for_process)
        freelocale(uselocale(LC_GLOBAL_LOCALE));
}
END_TEST

/* The registers that hold the mode and the flags. */
static uint64_t float_state(void) {
    uint64_t state = (uint64_t)fetestexcept(FE_ALL_EXCEPT) << 48;
#if defined(__x86_64__)
    unsigned short x87 = 0;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    state |= (uint64_t)x87 << 32 | __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    state |= control;
#endif
    return state;
}

static void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)1 << 24));
#endif
}

static void keep_default(void) {}

static void round_down(void) {
    fesetround(FE_DOWNWARD);
    feraiseexcept(FE_DIVBYZERO);
}

/* Any rounding outside the library's guard now ends the test. */
static void trap_everything(void) {
    feenableexcept(FE_ALL_EXCEPT);
}

static void (*const float_modes[])(void) = {keep_default, flush_to_zero, round_down,
                                            trap_everything};

START_TEST(the_floating_point_mode_changes_nothing) {
    run_as_usual();
    for (int i = 0; i < job_count(); i++) {
        feclearexcept(FE_ALL_EXCEPT);
        float_modes[_i]();
        uint64_t before = float_state();
        uint64_t digest = run_job(job_at(i));
        uint64_t after = float_state();
        fesetenv(FE_DFL_ENV);
        assert_as_usual(i, digest);
        ck_assert_msg(before == after, "%s turned the state %llx into %llx", job_at(i)->name,
                      (unsigned long long)before, (unsigned long long)after);
    }
}
END_TEST

START_TEST(every_thread_of_a_run_keeps_subnormals) {
    enum { COUNT = 1 << 20 };
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%y = add(%x, %x)\noutput(%y)");
    uint32_t *bits = ARENA_NEW(scratch, uint32_t, COUNT);
    for (uint32_t i = 0; i < COUNT; i++)
        bits[i] = i;
    flush_to_zero();
    const uint32_t *sums = run_on(g, &(fxq_tensor){FXQ_F32, 1, {COUNT}, bits}, NULL, NULL, 4)->data;
    uint32_t right = 0;
    while (right < COUNT && sums[right] == 2 * right)
        right++;
    ck_assert_uint_eq(right, COUNT);
}
END_TEST

static volatile sig_atomic_t caught;

static void on_signal(int number) {
    caught = number;
}

typedef struct signal_state {
    void (*handlers[NSIG])(int);
    int flags[NSIG], blocked[NSIG];
} signal_state;

static void read_signals(signal_state *state) {
    sigset_t mask;
    memset(state, 0, sizeof *state);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        state->handlers[number] = action.sa_handler;
        state->flags[number] = action.sa_flags;
        state->blocked[number] = sigismember(&mask, number);
    }
}

static void block(int number, sigset_t *set) {
    sigemptyset(set);
    sigaddset(set, number);
    pthread_sigmask(SIG_BLOCK, set, NULL);
}

START_TEST(signal_handlers_and_the_mask_stay_as_they_were) {
    signal_state before;
    signal_state after;
    sigset_t set;
    ck_assert(signal(SIGPIPE, on_signal) != SIG_ERR && signal(SIGUSR1, on_signal) != SIG_ERR);
    block(SIGUSR2, &set);
    read_signals(&before);
    run_as_usual();
    open_session(small_cnn(), NULL, NULL, 3);
    read_signals(&after);
    ck_assert_mem_eq(&before, &after, sizeof before);
    ck_assert_int_eq(caught, 0);
}
END_TEST

/* If a worker took it, the handler would run. */
START_TEST(workers_leave_signals_to_the_host) {
    ck_assert(signal(SIGUSR1, on_signal) != SIG_ERR);
    fxq_graph *g = small_cnn();
    fxq_session *s = open_session(g, NULL, NULL, 3);
    sigset_t set;
    block(SIGUSR1, &set);
    kill(getpid(), SIGUSR1);
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {4, 3, 96, 96}});
    ck_assert_ptr_nonnull(fxq_run(s, &x, 1));
    ck_assert_int_eq(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGUSR1);
    ck_assert_int_eq(caught, 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_locale_changes_nothing, 0, COUNT_OF(locales));
    tcase_add_loop_test(tests, the_floating_point_mode_changes_nothing, 0, COUNT_OF(float_modes));
    tcase_add_test(tests, every_thread_of_a_run_keeps_subnormals);
    tcase_add_test(tests, signal_handlers_and_the_mask_stay_as_they_were);
    tcase_add_test(tests, workers_leave_signals_to_the_host);
}
