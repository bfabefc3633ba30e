// How every C function reports failure. The bindings turn a status into an exception.
#pragma once

typedef enum {
    OK,
    NO_MEMORY,
    INTERRUPTED, // A signal handler or a callback raised; the caller holds the exception.
    OVERFLOWED,  // A result does not fit its floating-point type.
} status;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        status tried_ = (call);                                                                    \
        if (tried_ != OK) return tried_;                                                           \
    } while (0)
