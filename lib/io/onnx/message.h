#ifndef FXQ_IO_ONNX_MESSAGE_H
#define FXQ_IO_ONNX_MESSAGE_H

#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>

/* NULL, perhaps with no error set, if the bytes are no such message. */
void *message_unpack(arena *memory, const ProtobufCMessageDescriptor *type, const void *bytes,
                     size_t size);

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
    MOST_VARINT_BYTES = 10
};

/* A subgraph costs three levels: node, attribute and graph. */
enum { MOST_LEVELS = 100 };

/* Moves `at` past it. False if it is too long or cut off. */
bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);

#endif
