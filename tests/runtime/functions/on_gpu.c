// Functions on a GPU's memory. They use only the driver, so that no CUDA toolkit is needed.

#include <dlfcn.h>
#include <tercet_function.h>

static void *driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

int first(tercet_call *call, const uint32_t *x, uint32_t *y, uint64_t n, void *stream) {
  int (*copy)(void *, const void *, uint64_t, void *) = driver("cuMemcpyDtoDAsync_v2");
  if (!(y = call->set_shape(call, 1, 1, &n))) return 1;
  return copy(y, x, 4 * n, stream);
}

// It leaves its work queued on a stream of its own.
int first_elsewhere(tercet_call *call, const uint32_t *x, uint32_t *y, uint64_t n, void *stream) {
  int (*create)(void **, unsigned) = driver("cuStreamCreate");
  int code = create(&stream, 1);
  return code ? code : first(call, x, y, n, stream);
}
