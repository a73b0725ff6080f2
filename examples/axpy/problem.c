#define N 1003

#pragma assay x[N]
#pragma assay y[N]
void kernel(float a, const float *restrict x, float *restrict y) {
  for (int i = 0; i < N; i++) y[i] += a * x[i];
}
