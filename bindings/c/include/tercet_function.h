// For a function that Tercet calls: what its `call` parameter points to. See docs/reference/functions.md.
// Only this header is needed. The library that holds the function does not link to Tercet.

#ifndef TERCET_FUNCTION_H
#define TERCET_FUNCTION_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// One argument. For a number, all of it is zero.
typedef struct tercet_tensor {
  void *data;
  uint64_t bytes;
  uint64_t rank;
  // `rank` sizes, the contiguous one last.
  const uint64_t *shape;
  // The element, such as "f32".
  char dtype[8];
} tercet_tensor;

// It is valid until the function returns, and only for one thread at a time.
typedef struct tercet_call {
  // What the set-up stored here for this lane, or NULL.
  void *state;
  // On a GPU the lane's `cudaStream_t`, whose context is current. Otherwise NULL.
  void *stream;
  // How many of the host's threads the lane has.
  uint64_t threads;
  // The arguments that the caller gave, in order. `call` and `stream` are not among them.
  uint64_t count;
  const tercet_tensor *args;
  // Gives the output at `position` in `args` its shape, and returns where to write it. A resizable
  // output moves, and is all zeros. NULL means that it cannot have this shape: return at once.
  void *(*set_shape)(struct tercet_call *call, uint64_t position, uint64_t rank,
                     const uint64_t *shape);
  // Text for the error, if the function returns a code other than 0.
  char message[256];
} tercet_call;

// Beside a function NAME, a library may export these. Each lane calls the first when it has loaded
// the library, and the second before it unloads it. A code other than 0 fails the loading.
//
//   int tercet_setup_NAME(tercet_call *call);
//   void tercet_teardown_NAME(tercet_call *call);

#ifdef __cplusplus
}
#endif

#endif
