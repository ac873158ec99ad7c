/* Measures a sphere's curvature from C, with the network that 04_level_set saved. */
#include <lacuna/capi/lacuna.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { box = 28, most_cells = box * box * box };
static const double radius = 9;

static void check(int status) {
  if (status == LACUNA_OK) return;
  fprintf(stderr, "%s\n", lacuna_last_error());
  exit(1);
}

static double distance(double x, double y, double z) {
  return sqrt(pow(x - 14.2, 2) + pow(y - 13.9, 2) + pow(z - 14.1, 2)) - radius;
}

/* From 64 parts of the cell, which each see a flat interface. */
static double volume_fraction(int x, int y, int z) {
  double inside = 0;
  for (int part = 0; part < 64; ++part) {
    const double d = distance(x + ((part >> 4) + 0.5) / 4, y + ((part >> 2 & 3) + 0.5) / 4,
                              z + ((part & 3) + 0.5) / 4);
    inside += fmin(fmax(0.5 - 4 * d, 0), 1);
  }
  return inside / 64;
}

int main(int argc, char** argv) {
  static int32_t cells[most_cells][4];
  static double input[most_cells], curvature[most_cells];
  if (argc != 2) {
    fputs("usage: 05_curvature CHECKPOINT\n", stderr);
    return 2;
  }
  int64_t rows = 0;
  for (int cell = 0; cell < most_cells; ++cell) {
    const int x = cell / box / box, y = cell / box % box, z = cell % box;
    if (fabs(distance(x + 0.5, y + 0.5, z + 0.5)) >= 4.2) continue;
    cells[rows][1] = x;
    cells[rows][2] = y;
    cells[rows][3] = z;
    input[rows++] = volume_fraction(x, y, z) - 0.5;
  }

  lacuna_model* model = NULL;
  check(lacuna_start_kokkos(-1));
  check(lacuna_load_model(argv[1], LACUNA_FLOAT32, &model));
  check(lacuna_set_cells(model, rows, 4, cells[0], 1, NULL, NULL));
  check(lacuna_run(model, LACUNA_FLOAT64, rows, 1, input));
  check(lacuna_read_output(model, 0, LACUNA_FLOAT64, most_cells, curvature));
  lacuna_free_model(model);
  check(lacuna_stop_kokkos());

  double sum = 0, count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (fabs(input[row]) >= 0.45) continue; /* the interface does not cut it */
    sum += curvature[row];
    ++count;
  }
  printf("mean curvature %.4f, exact %.4f\n", sum / count, 2 / radius);
  return fabs(sum / count * radius / 2 - 1) < 0.1 ? 0 : 1;
}
