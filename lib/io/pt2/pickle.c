/* A pickle is a program for a stack machine. Each opcode has a row, which says how many bytes
 * follow it and how many values it takes from the stack. Python's pickletools describes them. */
#include "io/pt2/pickle.h"

#include "base/arith.h"

#include <string.h>

enum { STOP = '.', PROTOCOL = 2, MOST_MARKS = 64, LONGEST_QUOTE = 200, SINCE_MARK = -1 };

typedef struct machine {
    fxq_context *ctx;
    arena *arena;
    const char *const *known;
    const uint8_t *at, *end;
    VEC(pickled *) stack, memo;
    size_t marks[MOST_MARKS]; /* heights of the stack */
    int mark_count;
} machine;

typedef struct opcode opcode;

/* `number` is from the bytes after the opcode. False for damage, with or without an error. */
typedef bool action(machine *m, const opcode *op, uint32_t number);

struct opcode {
    uint8_t code;
    uint8_t number_bytes;
    int8_t operands; /* or SINCE_MARK */
    pickled_kind kind;
    action *act;
};

static const uint8_t *take_bytes(machine *m, size_t count) {
    if (count > (size_t)(m->end - m->at))
        return NULL;
    m->at += count;
    return m->at - count;
}

static bool push(machine *m, pickled *value) {
    return value && VEC_PUSH(m->arena, &m->stack, value);
}

static bool push_copy(machine *m, pickled value) {
    pickled *copy = ARENA_NEW(m->arena, pickled, 1);
    if (copy)
        *copy = value;
    return push(m, copy);
}

/* Values below the last mark are out of reach. */
static size_t reachable(const machine *m) {
    return m->stack.count - (m->mark_count ? m->marks[m->mark_count - 1] : 0);
}

/* Takes the opcode's operands off the stack. They stay in place until the next push. */
static bool pop_operands(machine *m, const opcode *op, size_t *count) {
    *count = op->operands == SINCE_MARK ? reachable(m) : (size_t)op->operands;
    if (op->operands == SINCE_MARK ? m->mark_count == 0 : *count > reachable(m))
        return false;
    m->mark_count -= op->operands == SINCE_MARK;
    m->stack.count -= *count;
    return true;
}

static bool append_popped(machine *m, pickled *to, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!VEC_PUSH(m->arena, &to->items, m->stack.at[m->stack.count + i]))
            return false;
    return true;
}

static bool make(machine *m, const opcode *op, uint32_t number) {
    pickled value = {op->kind, (int32_t)number};
    size_t count = 0;
    return pop_operands(m, op, &count) && append_popped(m, &value, count) && push_copy(m, value);
}

/* Adds the operands to the value beneath them. */
static bool extend(machine *m, const opcode *op, uint32_t number) {
    (void)number;
    size_t count = 0;
    if (!pop_operands(m, op, &count) || reachable(m) == 0)
        return false;
    pickled *to = m->stack.at[m->stack.count - 1];
    return to->kind == op->kind && (op->kind != PICKLED_DICT || count % 2 == 0) &&
           append_popped(m, to, count);
}

static bool make_true(machine *m, const opcode *op, uint32_t number) {
    return make(m, op, number + 1);
}

static bool make_long(machine *m, const opcode *op, uint32_t length) {
    const uint8_t *bytes = length <= sizeof(int64_t) ? take_bytes(m, length) : NULL;
    if (!bytes)
        return false;
    pickled value = {op->kind, length && bytes[length - 1] > INT8_MAX ? -1 : 0};
    memcpy(&value.integer, bytes, length);
    return push_copy(m, value);
}

static bool make_float(machine *m, const opcode *op, uint32_t number) {
    return take_bytes(m, sizeof(double)) && make(m, op, number);
}

static bool make_string(machine *m, const opcode *op, uint32_t length) {
    const char *bytes = (const char *)take_bytes(m, length);
    const char *text = bytes ? arena_substring(m->arena, bytes, length) : NULL;
    return text && push_copy(m, (pickled){op->kind, .text = text});
}

static bool take_line(machine *m) {
    while (m->at != m->end && *m->at > ' ')
        m->at++;
    return m->at < m->end && *m->at++ == '\n';
}

/* A module's name and a member's, on a line each. */
static bool make_name(machine *m, const opcode *op, uint32_t number) {
    (void)number;
    const uint8_t *start = m->at;
    bool has_module = take_line(m);
    size_t dot = (size_t)(m->at - start) - 1;
    char *name = has_module && take_line(m)
                     ? arena_substring(m->arena, (const char *)start, (size_t)(m->at - start) - 1)
                     : NULL;
    if (!name)
        return false;
    name[dot] = '.';
    for (const char *const *known = m->known; *known; known++)
        if (strcmp(*known, name) == 0)
            return push_copy(m, (pickled){op->kind, .text = name});
    return FAIL(m->ctx, FXQ_ERROR_UNSUPPORTED,
                "its pickle names %.*s, which is not among the classes that fxq reads; docs/pt2.md "
                "lists those",
                LONGEST_QUOTE, name);
}

static bool mark(machine *m, const opcode *op, uint32_t number) {
    (void)op, (void)number;
    if (m->mark_count == MOST_MARKS)
        return FAIL(m->ctx, FXQ_ERROR_UNSUPPORTED, "its pickle is nested over %d deep", MOST_MARKS);
    m->marks[m->mark_count++] = m->stack.count;
    return true;
}

/* Python numbers the memo's entries in order. */
static bool memorize(machine *m, const opcode *op, uint32_t index) {
    (void)op;
    return reachable(m) && index == m->memo.count &&
           VEC_PUSH(m->arena, &m->memo, m->stack.at[m->stack.count - 1]);
}

static bool recall(machine *m, const opcode *op, uint32_t index) {
    (void)op;
    return index < m->memo.count && push(m, m->memo.at[index]);
}

static bool check_protocol(machine *m, const opcode *op, uint32_t protocol) {
    (void)op;
    return protocol == PROTOCOL ||
           FAIL(m->ctx, FXQ_ERROR_UNSUPPORTED, "expected pickle protocol %d, not %u", PROTOCOL,
                (unsigned)protocol);
}

/* clang-format off */
static const opcode opcodes[] = {
    {0x80, 1, .act = check_protocol},                 /* PROTO */
    {'(',  0, .act = mark},                           /* MARK */
    {'q',  1, .act = memorize},                       /* BINPUT */
    {'r',  4, .act = memorize},                       /* LONG_BINPUT */
    {'h',  1, .act = recall},                         /* BINGET */
    {'j',  4, .act = recall},                         /* LONG_BINGET */
    {'N',  0, 0,          PICKLED_NONE,      make},
    {0x88, 0, 0,          PICKLED_INTEGER,   make_true}, /* NEWTRUE */
    {0x89, 0, 0,          PICKLED_INTEGER,   make},      /* NEWFALSE */
    {'K',  1, 0,          PICKLED_INTEGER,   make},      /* BININT1 */
    {'M',  2, 0,          PICKLED_INTEGER,   make},      /* BININT2 */
    {'J',  4, 0,          PICKLED_INTEGER,   make},      /* BININT */
    {0x8a, 1, 0,          PICKLED_INTEGER,   make_long}, /* LONG1 */
    {'G',  0, 0,          PICKLED_FLOAT,     make_float},
    {'X',  4, 0,          PICKLED_STRING,    make_string},
    {'c',  0, 0,          PICKLED_NAME,      make_name}, /* GLOBAL */
    {')',  0, 0,          PICKLED_TUPLE,     make},
    {0x85, 0, 1,          PICKLED_TUPLE,     make},
    {0x86, 0, 2,          PICKLED_TUPLE,     make},
    {0x87, 0, 3,          PICKLED_TUPLE,     make},
    {'t',  0, SINCE_MARK, PICKLED_TUPLE,     make},
    {']',  0, 0,          PICKLED_LIST,      make},
    {'a',  0, 1,          PICKLED_LIST,      extend},
    {'e',  0, SINCE_MARK, PICKLED_LIST,      extend},
    {'}',  0, 0,          PICKLED_DICT,      make},
    {'s',  0, 2,          PICKLED_DICT,      extend},
    {'u',  0, SINCE_MARK, PICKLED_DICT,      extend},
    {'R',  0, 2,          PICKLED_CALL,      make},      /* REDUCE */
    {0x81, 0, 2,          PICKLED_CALL,      make},      /* NEWOBJ */
    {'b',  0, 1,          PICKLED_CALL,      extend},    /* BUILD */
    {'Q',  0, 1,          PICKLED_REFERENCE, make},      /* BINPERSID */
};
/* clang-format on */

static bool step(machine *m) {
    const uint8_t code = *m->at++;
    for (const opcode *op = opcodes; op < opcodes + COUNT_OF(opcodes); op++) {
        if (op->code != code)
            continue;
        const uint8_t *bytes = take_bytes(m, op->number_bytes);
        uint32_t number = 0;
        if (bytes)
            memcpy(&number, bytes, op->number_bytes);
        return bytes && op->act(m, op, number);
    }
    return FAIL(m->ctx, FXQ_ERROR_UNSUPPORTED,
                "its pickle has the opcode 0x%02x, which is not read", code);
}

const pickled *pickle_read(arena *a, const uint8_t *bytes, size_t size, const char *const *known) {
    machine m = {a->ctx, a, known, bytes, bytes + size};
    bool is_sound =
        size <= MOST_PICKLE_BYTES ||
        FAIL(m.ctx, FXQ_ERROR_UNSUPPORTED, "its pickle is over %d bytes", MOST_PICKLE_BYTES);
    while (is_sound && m.at < m.end && *m.at != STOP)
        is_sound = step(&m);
    if (is_sound && m.at < m.end && m.stack.count == 1 && m.mark_count == 0)
        return m.stack.at[0];
    error_set(m.ctx, FXQ_ERROR_FORMAT, "its pickle is cut off or damaged, by byte %td",
              m.at - bytes);
    return NULL;
}

const pickled *pickled_arguments(const pickled *call, const char *name) {
    const char *called =
        pickled_text(pickled_item(pickled_as(call, PICKLED_CALL), 0), PICKLED_NAME);
    return called && strcmp(called, name) == 0 ? pickled_as(pickled_item(call, 1), PICKLED_TUPLE)
                                               : NULL;
}
