/* Trains a network on arrays in the GPU's memory and on a stream of its own, and holds it to the
 * same network on host arrays of another layout. Without CUDA, the "device" is the host. */

#include <lacuna/capi/lacuna.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == LACUNA_OK)

static void require(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n%s\n", line, what, lacuna_last_error());
  exit(1);
}

#if defined(LACUNA_TESTS_CUDA)
#include <cuda_runtime_api.h>

static cudaStream_t stream;

static void open_stream(void) {
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
}
static void* device_memory(size_t bytes) {
  void* memory = NULL;
  REQUIRE(cudaMalloc(&memory, bytes) == cudaSuccess);
  return memory;
}
static void copy(void* to, const void* from, size_t bytes) {
  REQUIRE(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream) == cudaSuccess);
}
static void wait_for_stream(void) { REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess); }
#define release cudaFree
#else
static void* const stream = NULL;

static void open_stream(void) {}
static void wait_for_stream(void) {}
#define device_memory malloc
#define copy memcpy
#define release free
#endif

enum { box = 12, rows = box * box * box, channels = 2, values = rows * channels, steps = 60 };

static int32_t cells[rows][4];
static float x[rows][channels], target[rows][channels], found[rows][channels];
/* The same as doubles, with the channels first. */
static double host_x[channels][rows], host_target[channels][rows], expected[channels][rows];

static lacuna_array channels_first(double array[channels][rows]) {
  const lacuna_array described = {array, LACUNA_FLOAT64, channels, rows, 1, rows};
  return described;
}

static lacuna_model* new_model(void) {
  const int32_t three[] = {3, 3, 3}, one[] = {1, 1, 1};
  lacuna_builder* builder = NULL;
  lacuna_model* model = NULL;
  int y = 0;
  OK(lacuna_new_builder(&builder));
  OK(lacuna_add_input(builder, channels, -1, &y));
  OK(lacuna_add_convolution(builder, y, 16, three, NULL, 0, &y));
  OK(lacuna_add_norm(builder, y, LACUNA_BATCH_NORM, &y));
  OK(lacuna_add_activation(builder, y, LACUNA_SILU, &y));
  OK(lacuna_add_convolution(builder, y, channels, one, NULL, 1, &y));
  OK(lacuna_add_output(builder, y));
  OK(lacuna_build_model(builder, LACUNA_FLOAT32, 5, &model));
  lacuna_free_builder(builder);
  OK(lacuna_use_adamw(model, 0.02, 0.9, 0.999, 1e-8, 0, 0));
  return model;
}

/* Noise, whose target is its difference along the last axis. */
static void make_sample(void) {
  static uint32_t state = 1;
  for (int i = 0; i < values; ++i) {
    state = state * 1664525u + 1013904223u;
    x[i / channels][i % channels] = (float)(state >> 16) / 32768 - 1;
  }
  for (int row = 0; row < rows; ++row) {
    for (int c = 0; c < channels; ++c) {
      target[row][c] = (row % box + 1 < box ? x[row + 1][c] : 0) - x[row][c];
      host_x[c][row] = x[row][c];
      host_target[c][row] = target[row][c];
    }
  }
}

/* Both models compute in float, on the same numbers. */
static void require_expected(const float* on_device) {
  int differences = 0, zeros = 0;
  copy(found, on_device, sizeof found);
  wait_for_stream();
  for (int i = 0; i < values; ++i) {
    differences += found[i / channels][i % channels] != expected[i % channels][i / channels];
    zeros += found[i / channels][i % channels] == 0;
  }
  REQUIRE(differences == 0 && zeros < rows);
}

int main(void) {
  OK(lacuna_start_kokkos(-1));
  open_stream();
  int32_t* const device_cells = device_memory(sizeof cells);
  float* const device_x = device_memory(sizeof x);
  float* const device_y = device_memory(sizeof x);
  const lacuna_array in = lacuna_array_of(device_x, LACUNA_FLOAT32, rows, channels);
  const lacuna_array out = lacuna_array_of(device_y, LACUNA_FLOAT32, rows, channels);
  const lacuna_array host_in = channels_first(host_x), host_out = channels_first(expected);
  const lacuna_array host_wanted = channels_first(host_target);
  for (int row = 0; row < rows; ++row) {
    const int32_t cell[] = {0, row / (box * box), row / box % box, row % box};
    memcpy(cells[row], cell, sizeof cell);
  }
  copy(device_cells, cells, sizeof cells);

  lacuna_model* const model = new_model();
  lacuna_model* const twin = new_model();
  OK(lacuna_set_stream(model, stream));
  OK(lacuna_set_cells(twin, rows, 4, cells[0], 1, NULL, NULL));
  double first = 0, loss = 0, twin_loss = 0;
  for (int step = 0; step < steps; ++step) {
    make_sample();
    copy(device_x, x, sizeof x);
    copy(device_y, target, sizeof target);
    OK(lacuna_set_cells(model, rows, 4, device_cells, 1, NULL, NULL));
    OK(lacuna_train_step(model, 1, &in, 1, &out, &loss));
    OK(lacuna_train_step(twin, 1, &host_in, 1, &host_wanted, &twin_loss));
    REQUIRE(loss == twin_loss);
    if (step == 0) first = loss;
  }
  printf("loss %g before, %g after\n", first, loss);
  REQUIRE(loss < first / 20);

  OK(lacuna_vjp(twin, 1, &host_in, 1, &host_wanted, 1, &host_out));
  OK(lacuna_vjp(model, 1, &in, 1, &out, 1, &out));
  require_expected(device_y);

  OK(lacuna_infer(twin, 1, &host_in, 1, &host_out));
  OK(lacuna_infer(model, 1, &in, 1, &out));
  require_expected(device_y);
  copy(device_y, target, sizeof target);
  OK(lacuna_infer(model, 1, &in, 0, NULL));
  OK(lacuna_read_output(model, 0, LACUNA_FLOAT32, values, device_y));
  require_expected(device_y);
  OK(lacuna_infer(model, 1, &in, 1, &in));
  require_expected(device_x);
  OK(lacuna_read_output_cells(model, 0, rows * 4, (int32_t*)memset(cells, 0, sizeof cells)));
  REQUIRE(cells[rows - 1][1] == box - 1);

  lacuna_free_model(model);
  lacuna_free_model(twin);
  release(device_cells);
  release(device_x);
  release(device_y);
  OK(lacuna_stop_kokkos());
  return 0;
}
