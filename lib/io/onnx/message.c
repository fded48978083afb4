/* Unpacking a protobuf message that may be hostile. */
#include "io/onnx/message.h"

typedef struct span {
    const uint8_t *at, *end;
    const ProtobufCMessageDescriptor *type;
    uint64_t seen; /* a bit for each of the type's fields that holds a message */
} span;

bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        *value |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80)
            return true;
    }
    return false;
}

/* Steps over one field. `inner` gets a type only if the field holds a message. */
static bool read_field(fxq_context *ctx, span *s, span *inner) {
    uint64_t tag = 0;
    uint64_t length = 0;
    *inner = (span){0};
    if (!read_varint(&s->at, s->end, &tag) || tag > UINT32_MAX)
        return false;
    uint64_t wire = tag % 8;
    if (wire == WIRE_VARINT)
        return read_varint(&s->at, s->end, &length);
    if (wire == WIRE_64_BITS || wire == WIRE_32_BITS)
        length = wire == WIRE_64_BITS ? 8 : 4;
    else if (wire != WIRE_BYTES || !read_varint(&s->at, s->end, &length))
        return false;
    if (length > (uint64_t)(s->end - s->at))
        return false;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(s->type, (unsigned)(tag / 8));
    if (wire == WIRE_BYTES && field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
        /* protobuf-c would merge the two, at a cost that grows with the square of their number. */
        uint64_t bit = (uint64_t)1 << (field - s->type->fields);
        if (s->seen & bit && field->label != PROTOBUF_C_LABEL_REPEATED)
            return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is damaged: a %s has two of `%s`",
                        s->type->short_name, field->name);
        s->seen |= bit;
        *inner = (span){s->at, s->at + length, field->descriptor};
    }
    s->at += length;
    return true;
}

/* protobuf-c recurses as deep as the bytes say, so they are walked first without recursion. */
static bool is_well_formed(fxq_context *ctx, span whole) {
    span open[MOST_LEVELS] = {whole};
    for (int level = 0; level >= 0;) {
        span inner = {0};
        if (open[level].at == open[level].end)
            level--;
        else if (!read_field(ctx, &open[level], &inner))
            return false;
        if (inner.type && level + 1 == MOST_LEVELS)
            return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "messages are nested over %d deep",
                        MOST_LEVELS);
        if (inner.type)
            open[++level] = inner;
    }
    return true;
}

static void *allocate(void *memory, size_t bytes) {
    return arena_alloc(memory, bytes, 1);
}

static void release_later(void *memory, void *block) {
    (void)memory, (void)block;
}

void *message_unpack(arena *memory, const ProtobufCMessageDescriptor *type, const void *bytes,
                     size_t size) {
    ProtobufCAllocator allocator = {allocate, release_later, memory};
    const uint8_t *start = bytes;
    return size && size <= INT32_MAX &&
                   is_well_formed(memory->ctx, (span){start, start + size, type})
               ? protobuf_c_message_unpack(type, &allocator, size, start)
               : NULL;
}
