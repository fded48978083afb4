/* Changes to models that keep them well-formed. */
#include "fuzz/fuzz.h"

#include "io/onnx/message.h"
#include "ir/op/op.h"
#include "onnx.pb-c.h"

static void print_random_value(text *out, const field *f) {
    static const char *const reals[] = {"0", "-1", "0.5", "1e30", "1e-40", "inf", "-inf", "nan"};
    size_t count = 0;
    switch (field_literal_kind(f)) {
    case FXQ_LITERAL_WORD:
        while (f->words && f->words[count])
            count++;
        text_add(out, count ? f->words[fuzz_below(count)] : "\"any text\"");
        break;
    case FXQ_LITERAL_FLOAT:
        text_add(out, reals[fuzz_below(COUNT_OF(reals))]);
        break;
    case FXQ_LITERAL_INT:
        text_add_integer(out, fuzz_integer());
        break;
    default:
        text_add(out, "[");
        for (count = fuzz_below(2) ? 2 : fuzz_below(6); count--;)
            text_format(out, "%lld%s", (long long)fuzz_integer(), count ? ", " : "");
        text_add(out, "]");
    }
}

/* The text form leaves defaults out, so no change of a word would reach those literals. */
static size_t add_literal(uint8_t *bytes, size_t size, size_t room, size_t at, const fxq_op *op) {
    size_t count = 0;
    EACH_FIELD(f, op->fields) {
        count++;
    }
    const uint8_t *end = memchr(bytes + at, ')', size - at);
    if (!count || !end)
        return size;
    text literal = {.ctx = fxq_context_new(NULL)};
    const field *f = &op->fields[fuzz_below(count)];
    text_format(&literal, ", %s=", f->name);
    print_random_value(&literal, f);
    size = fuzz_splice(bytes, size, room, (size_t)(end - bytes), 0, literal.chars);
    fxq_context *context = literal.ctx;
    text_free(&literal);
    fxq_context_free(context);
    return size;
}

size_t mutate_statements(uint8_t *bytes, size_t size, size_t room) {
    size_t from = fuzz_below(size);
    const uint8_t *call = memchr(bytes + from, '(', size - from);
    if (!call || fuzz_below(2))
        return mutate_words(bytes, size, room);
    size_t end = (size_t)(call - bytes);
    size_t start = end;
    while (start && is_word_char((char)bytes[start - 1]))
        start--;
    size_t count = 0;
    const fxq_op *op = NULL;
    for (; all_ops[count]; count++)
        if (strlen(all_ops[count]->name) == end - start &&
            memcmp(all_ops[count]->name, bytes + start, end - start) == 0)
            op = all_ops[count];
    return !op             ? mutate_words(bytes, size, room)
           : fuzz_below(8) ? add_literal(bytes, size, room, end, op)
                           : fuzz_splice(bytes, size, room, start, end - start,
                                         all_ops[fuzz_below(count)]->name);
}

/* Changes the text within its padding, or a word of the data. */
size_t mutate_native(uint8_t *bytes, size_t size, size_t room) {
    enum { TEXT_SIZE_AT = 16, HEADER_BYTES = 64 };
    (void)room;
    uint64_t padded = 0;
    if (size > HEADER_BYTES)
        memcpy(&padded, bytes + TEXT_SIZE_AT, sizeof padded);
    if (padded == 0 || padded > size - HEADER_BYTES)
        return size;
    uint8_t *source = bytes + HEADER_BYTES;
    size_t words = (size - HEADER_BYTES - padded) / sizeof(int64_t);
    if (words && fuzz_below(3) == 0) {
        size_t word = fuzz_below(words) & (fuzz_below(2) ? ~(size_t)7 : SIZE_MAX);
        memcpy(source + padded + word * sizeof(int64_t), &(int64_t){fuzz_integer()},
               sizeof(int64_t));
        return size;
    }
    size_t length = mutate_statements(source, strnlen((char *)source, padded - 1), padded - 1);
    memset(source + length, 0, padded - length);
    return size;
}

/* A value in a message. `count` is that of its list, or NULL. */
typedef struct slot {
    const ProtobufCFieldDescriptor *field;
    char *value;
    size_t *count;
} slot;

typedef VEC(slot) slot_list;

static size_t value_bytes(const ProtobufCFieldDescriptor *f) {
    return f->type == PROTOBUF_C_TYPE_INT32 || f->type == PROTOBUF_C_TYPE_FLOAT ||
                   f->type == PROTOBUF_C_TYPE_ENUM
               ? sizeof(int32_t)
               : sizeof(int64_t);
}

static void list_slots(arena *a, slot_list *slots, ProtobufCMessage *m) {
    enum { MOST_NUMBERS = 8 };
    for (unsigned i = 0; i < m->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *f = &m->descriptor->fields[i];
        char *value = (char *)m + f->offset;
        char *quantifier = (char *)m + f->quantifier_offset;
        bool repeats = f->label == PROTOBUF_C_LABEL_REPEATED;
        bool points = f->type == PROTOBUF_C_TYPE_MESSAGE || f->type == PROTOBUF_C_TYPE_STRING;
        size_t count = repeats  ? *(size_t *)quantifier
                       : points ? *(void **)value != NULL
                                : *(protobuf_c_boolean *)quantifier != 0;
        for (size_t k = 0; k < count && (points || k < MOST_NUMBERS); k++) {
            slot s = {f, repeats ? *(char **)value + k * value_bytes(f) : value,
                      repeats ? (size_t *)quantifier : NULL};
            (void)VEC_PUSH(a, slots, s);
            if (f->type == PROTOBUF_C_TYPE_MESSAGE)
                list_slots(a, slots, *(ProtobufCMessage **)s.value);
        }
    }
}

static void change_slot(const slot_list *slots, const slot *s) {
    static const float reals[] = {
        0, -1, 0.5F, 3, 1e30F, 1e-40F, __builtin_inff(), __builtin_nanf("")};
    ProtobufCType type = s->field->type;
    int64_t number = fuzz_integer();
    if (s->count && (type == PROTOBUF_C_TYPE_MESSAGE || fuzz_below(5) == 0)) {
        --*s->count;
    } else if (type == PROTOBUF_C_TYPE_MESSAGE) {
        *(void **)s->value = NULL;
    } else if (type == PROTOBUF_C_TYPE_STRING) {
        const slot *other = &slots->at[fuzz_below(slots->count)];
        *(char **)s->value = other->field->type == type ? *(char **)other->value : "";
    } else if (type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *raw = (ProtobufCBinaryData *)s->value;
        size_t at = fuzz_below((raw->len + 7) / 8) * 8;
        bool real = fuzz_below(4) == 0;
        if (raw->len)
            memcpy(raw->data + at, real ? (void *)&reals[fuzz_below(COUNT_OF(reals))] : &number,
                   (size_t)min64(real ? 4 : 8, (int64_t)(raw->len - at)));
    } else if (type == PROTOBUF_C_TYPE_FLOAT) {
        *(float *)s->value = reals[fuzz_below(COUNT_OF(reals))];
    } else {
        memcpy(s->value, &number, value_bytes(s->field));
    }
}

/* Numbers are chosen more often than names and messages, whose loss is mostly refused at once. */
size_t mutate_onnx(uint8_t *bytes, size_t size, size_t room) {
    arena a = {.ctx = fxq_context_new(NULL)};
    ProtobufCMessage *model = message_unpack(&a, &onnx__model__descriptor, bytes, size);
    slot_list slots = {0};
    if (model)
        list_slots(&a, &slots, model);
    const slot *s = NULL;
    for (int tries = 0; slots.count && tries < 4; tries++)
        if (!s || s->field->type == PROTOBUF_C_TYPE_MESSAGE ||
            s->field->type == PROTOBUF_C_TYPE_STRING)
            s = &slots.at[fuzz_below(slots.count)];
    if (s)
        change_slot(&slots, s);
    if (s && protobuf_c_message_get_packed_size(model) <= room)
        size = protobuf_c_message_pack(model, bytes);
    arena_free(&a);
    fxq_context_free(a.ctx);
    return size;
}
