// The functions that the tests call.

#include <stdio.h>
#include <stdlib.h>
#include <tercet_function.h>

int scale(float factor, const float *x, float *y, uint32_t n) {
  for (uint32_t i = 0; i < n; i++) y[i] = factor * x[i];
  return 0;
}

void sum_rows(const double *x, double *sums, int64_t rows) {
  for (int64_t i = 0; i < 3 * rows; i++) sums[i / 3] += x[i];
}

int positives(tercet_call *call, const int32_t *x, int32_t *kept) {
  uint64_t n = call->args[0].bytes / sizeof *x, shape[2] = {0, 1};
  for (uint64_t i = 0; i < n; i++) shape[0] += x[i] > 0;
  if (!(kept = call->set_shape(call, 1, 2, shape))) return 1;
  for (uint64_t i = 0; i < n; i++)
    if (x[i] > 0) *kept++ = x[i];
  return 0;
}

// `how` chooses what goes wrong, after the output has been written.
int misbehave(tercet_call *call, int32_t *y, int32_t how) {
  y[0] = 99;
  if (how == 1) return snprintf(call->message, sizeof call->message, "no fix"), -7;
  if (how == 2) y[1 << 20] = 1;
  if (how == 3) for (volatile int ever = 1; ever;) {}
  return 0;
}

int running_sum(const int32_t *x, int32_t *y) {
  static int32_t sum;
  y[0] = sum += x[0];
  return 0;
}

// Its weight lies in the worker's own memory, after a marker, as a model's do in their runtime.
int tercet_setup_weighted(tercet_call *call) {
  uint64_t *weight = call->state = malloc(16);
  weight[0] = 0x5e1f5e1f00000a11, weight[1] = 3;
  return 0;
}

int weighted(tercet_call *call, const uint64_t *x, uint64_t *y) {
  y[0] = x[0] * ((uint64_t *)call->state)[1];
  return 0;
}

void tercet_teardown_weighted(tercet_call *call) {
  FILE *log = fopen(LOG, "a");
  if (log) fputs("torn down\n", log), fclose(log);
  free(call->state);
}

int tercet_setup_unready(tercet_call *call) {
  return snprintf(call->message, sizeof call->message, "no licence"), 5;
}

int unready(tercet_call *call) { return 0; }
