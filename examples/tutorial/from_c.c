/* Runs the saved model from C, on a cube in which a field of 0.5 has a checkerboard of noise. */
#include <lacuna/capi/lacuna.h>

#include <stdio.h>
#include <stdlib.h>

enum { side = 8, rows = side * side * side };

static void check(int status) {
  if (status == LACUNA_OK) return;
  fprintf(stderr, "%s\n", lacuna_last_error());
  exit(1);
}

int main(void) {
  int32_t cells[rows][4];
  float noisy[rows], result[rows];
  for (int row = 0; row < rows; ++row) {
    const int x = row / side / side, y = row / side % side, z = row % side;
    cells[row][0] = 0;
    cells[row][1] = x;
    cells[row][2] = y;
    cells[row][3] = z;
    noisy[row] = (x + y + z) % 2 ? 1.0F : 0.0F;
  }

  lacuna_model* model = NULL;
  check(lacuna_start_kokkos(/*device*/ -1));
  check(lacuna_load_model("denoiser.onnx", LACUNA_FLOAT32, &model));
  check(lacuna_set_cells(model, rows, 4, cells[0], /*batch size*/ 1, NULL, NULL));
  check(lacuna_run(model, LACUNA_FLOAT32, rows, /*channels*/ 1, noisy));
  check(lacuna_read_output(model, /*output*/ 0, LACUNA_FLOAT32, rows, result));
  lacuna_free_model(model);
  check(lacuna_stop_kokkos());

  const int middle = (4 * side + 4) * side + 2;
  for (int row = middle; row < middle + 4; ++row) printf("%.2f -> %.2f\n", noisy[row], result[row]);
  return 0;
}
