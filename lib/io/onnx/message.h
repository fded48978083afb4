#ifndef FXQ_IO_ONNX_MESSAGE_H
#define FXQ_IO_ONNX_MESSAGE_H

#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>

/* NULL, perhaps with no error set, if the bytes are no such message. */
void *message_unpack(arena *memory, const ProtobufCMessageDescriptor *type, const void *bytes,
                     size_t size);

#endif
