// C = A B by cuBLAS, for matrices in row-major order. Each lane has its own handle.

#include <cublas_v2.h>
#include <tercet_function.h>

int tercet_setup_product(tercet_call *call) {
  cublasHandle_t handle = NULL;
  cublasStatus_t status = cublasCreate(&handle);
  call->state = handle;
  return status ? status : cublasSetStream(handle, call->stream);
}

int product(tercet_call *call, const float *a, const float *b, float *c) {
  const int m = call->args[0].shape[0], k = call->args[0].shape[1], n = call->args[1].shape[1];
  const float one = 1, zero = 0;
  return cublasSgemm(call->state, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b, n, a, k, &zero, c, n);
}

void tercet_teardown_product(tercet_call *call) { cublasDestroy(call->state); }
