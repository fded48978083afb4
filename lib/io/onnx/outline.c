/* protobuf-c unpacks from memory and copies each field, so a model would be held three times: as
 * the file, as the message and as constants. Instead the file is copied to an outline, in which a
 * large tensor's elements are replaced by their place in the file, and only that is unpacked. */
#include "io/onnx/outline.h"

#include "base/arith.h"
#include "base/progress.h"
#include "base/text/text.h"
#include "io/onnx/message.h"

enum {
    WINDOW_BYTES = 4096,
    LEAST_LEFT_BYTES = 256, /* a shorter message is copied without a look inside */
    LENGTH_BYTES = 5,       /* a varint this wide holds any length, so it can be filled in later */
    LEFT_FIELD = 1000,
};

typedef struct outliner {
    const input_file *file;
    text out;
    uint64_t window_start, window_end;
    uint8_t window[WINDOW_BYTES];
} outliner;

/* Offsets in the file: of the tag, of what follows the length, and of the next field. */
typedef struct wire_field {
    uint64_t number, wire, start, body, end;
} wire_field;

/* Makes the window hold the bytes from `at` on, at least `count` of them if the file has those. */
static const uint8_t *look_at(outliner *o, uint64_t at, uint64_t count) {
    if (at < o->window_start || (at + count > o->window_end && o->window_end < o->file->size)) {
        size_t size = (size_t)min64(WINDOW_BYTES, (int64_t)(o->file->size - at));
        if (!progress_poll(o->file->ctx) || !input_read(o->file, at, o->window, size))
            return NULL;
        o->window_start = at;
        o->window_end = at + size;
    }
    return o->window + (at - o->window_start);
}

static bool take_varint(outliner *o, uint64_t *at, uint64_t end, uint64_t *value) {
    const uint8_t *first = look_at(o, *at, MOST_VARINT_BYTES);
    const uint8_t *next = first;
    if (!first ||
        !read_varint(&next, first + min64(MOST_VARINT_BYTES, (int64_t)(end - *at)), value))
        return false;
    *at += (uint64_t)(next - first);
    return true;
}

static bool find_field(outliner *o, uint64_t at, uint64_t end, wire_field *f) {
    uint64_t tag = 0;
    uint64_t length = 0;
    *f = (wire_field){.start = at};
    if (!take_varint(o, &at, end, &tag) || tag > UINT32_MAX)
        return false;
    f->number = tag / 8;
    f->wire = tag % 8;
    if (f->wire == WIRE_64_BITS || f->wire == WIRE_32_BITS)
        length = f->wire == WIRE_64_BITS ? 8 : 4;
    else if ((f->wire != WIRE_VARINT && f->wire != WIRE_BYTES) ||
             !take_varint(o, &at, end, &length))
        return false;
    f->body = at;
    length = f->wire == WIRE_VARINT ? 0 : length;
    f->end = at + length;
    return f->number > 0 && length <= end - at;
}

static void copy_bytes(outliner *o, uint64_t at, uint64_t end) {
    for (const uint8_t *bytes = NULL; at < end && (bytes = look_at(o, at, 1));) {
        size_t count = (size_t)(min64((int64_t)end, (int64_t)o->window_end) - (int64_t)at);
        text_append(&o->out, (const char *)bytes, count);
        at += count;
    }
}

static void put_wide_varint(char bytes[LENGTH_BYTES], uint64_t value) {
    for (int i = 0; i < LENGTH_BYTES; i++, value >>= 7)
        bytes[i] = (char)((value & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void add_header(outliner *o, uint64_t number, uint64_t length) {
    char header[2 * LENGTH_BYTES];
    put_wide_varint(header, number * 8 + WIRE_BYTES);
    put_wide_varint(header + LENGTH_BYTES, length);
    text_append(&o->out, header, sizeof header);
}

static void add_place(outliner *o, const wire_field *f) {
    Onnx__Place place = ONNX__PLACE__INIT;
    place.field = f->number;
    place.offset = f->body;
    place.length = f->end - f->body;
    uint8_t packed[3 * (1 + sizeof(uint64_t))];
    add_header(o, LEFT_FIELD, onnx__place__pack(&place, packed));
    text_append(&o->out, (const char *)packed, sizeof packed);
}

static bool holds_elements(uint64_t field) {
    return field == FIELD_RAW || field == FIELD_FLOATS || field == FIELD_DOUBLES ||
           holds_varints(field);
}

/* Protobuf lets a list come in several pieces, which are left to protobuf-c to join. */
static bool has_one_piece(outliner *o, uint64_t at, uint64_t end) {
    int pieces = 0;
    for (wire_field f; at < end && pieces < 2 && find_field(o, at, end, &f); at = f.end)
        pieces += holds_elements(f.number);
    return pieces == 1;
}

static bool add_message(outliner *o, const ProtobufCMessageDescriptor *type, uint64_t at,
                        uint64_t end, int level) {
    bool leaves_elements = type == &onnx__tensor__descriptor && has_one_piece(o, at, end);
    for (wire_field f; at < end && !failed(o->file->ctx); at = f.end) {
        if (!find_field(o, at, end, &f))
            return false;
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, (unsigned)f.number);
        bool is_large = f.end - f.body >= LEAST_LEFT_BYTES;
        if (is_large && leaves_elements && holds_elements(f.number)) {
            add_place(o, &f);
        } else if (is_large && known && known->type == PROTOBUF_C_TYPE_MESSAGE &&
                   level < MOST_LEVELS) {
            add_header(o, f.number, 0);
            size_t start = o->out.length;
            if (!add_message(o, known->descriptor, f.body, f.end, level + 1))
                return false;
            put_wide_varint(o->out.chars + start - LENGTH_BYTES, o->out.length - start);
        } else if (known) {
            copy_bytes(o, f.start, f.end);
        }
    }
    return !failed(o->file->ctx);
}

Onnx__Model *outline_read(arena *memory, const input_file *file) {
    outliner o = {file, {.ctx = file->ctx}};
    Onnx__Model *model =
        file->size <= INT32_MAX && add_message(&o, &onnx__model__descriptor, 0, file->size, 0)
            ? message_unpack(memory, &onnx__model__descriptor, o.out.chars, o.out.length)
            : NULL;
    text_free(&o.out);
    return model;
}

int64_t outline_fetch_varints(const input_file *file, const Onnx__Place *place,
                              const fxq_tensor *to) {
    outliner o = {file};
    size_t size = dtypes[to->dtype].size;
    int64_t room = to->data ? tensor_count(to) : 0;
    int64_t count = 0;
    uint64_t value = 0;
    for (uint64_t at = place->offset, end = at + place->length; at < end; count++) {
        if (!take_varint(&o, &at, end, &value))
            return FAIL(file->ctx, FXQ_ERROR_FORMAT, "its list of integers is damaged");
        if (count < room)
            copy_element((char *)to->data + (size_t)count * size, &value, size);
    }
    return count;
}
