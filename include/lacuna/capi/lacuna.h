#ifndef LACUNA_CAPI_LACUNA_H
#define LACUNA_CAPI_LACUNA_H

/* Running a trained model from C. All arrays are row-major, lie in host memory, and are copied.
 * A function that returns int gives a lacuna_status. Any thread may call, but only one at a
 * time on each model. */

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum lacuna_status {
  LACUNA_OK = 0,
  LACUNA_INVALID_ARGUMENT = 1,
  LACUNA_FILE_ERROR = 2,
  LACUNA_OUT_OF_MEMORY = 3,
  LACUNA_OTHER_ERROR = 4
};

/* A model computes in any of these. Arrays hold one of the first two. */
enum lacuna_scalar {
  LACUNA_FLOAT64 = 0,
  LACUNA_FLOAT32 = 1,
  LACUNA_FLOAT16 = 2,
  LACUNA_BFLOAT16 = 3
};

/* For lacuna_load_model_with(), joined by |. They are for ONNX models. */
enum lacuna_load_flag {
  /* Each layer follows its precision and int8 ranges in the model. It needs LACUNA_FLOAT16. */
  LACUNA_INT8 = 1,
  /* Weights are held in int8, and features are not quantised. */
  LACUNA_INT8_WEIGHTS = 2,
  /* If the file does not say, its 1x1x1 weights are [in, out], as from spconv 2, */
  LACUNA_POINTWISE_SPCONV = 4,
  /* or [out, in], as from spconv 1. */
  LACUNA_POINTWISE_AS_SHAPED = 8
};

enum lacuna_boundary { LACUNA_UNBOUNDED = 0, LACUNA_BOUNDED = 1, LACUNA_PERIODIC = 2 };

typedef struct lacuna_model lacuna_model; /* NOLINT(modernize-use-using) */

/* Why this thread's latest failed call failed, or "". It is valid until the next failure. */
const char* lacuna_last_error(void);

/* Kokkos must be running while there are models. A program that does not use it itself calls each
 * of these once. `device` is the GPU to use, or -1 for Kokkos's choice. */
int lacuna_start_kokkos(int device);
int lacuna_stop_kokkos(void);

/* A GPU for this rank, such that the ranks of a node take its GPUs in turn. Collective. Here and
 * below, `communicator` is a Fortran handle, as MPI_Comm_c2f() gives. */
int lacuna_choose_device(int communicator, int* device);

/* Reads a checkpoint or an ONNX model. On failure `*model` is NULL. */
int lacuna_load_model(const char* path, int scalar, lacuna_model** model);
int lacuna_load_model_with(const char* path, int scalar, int flags, lacuna_model** model);
/* Accepts NULL. */
void lacuna_free_model(lacuna_model* model);

/* Shares the model's grid between ranks, and forgets its inputs. Each rank then passes the cells
 * that it owns, or its part of a list. This and all calls that set an input or run the model are
 * collective, and fail on all ranks or none. */
int lacuna_set_communicator(lacuna_model* model, int communicator);

/* The cells of the first input. `cells` is [rows][columns], with the 4 columns batch index, a0, a1,
 * a2, or with 5 for a model on four axes. `boundaries` and `extents` have an entry for each axis,
 * or are both NULL for the grid that the model was made for, which is unbounded if the file names
 * none. The maps of these cells are kept from run to run. */
int lacuna_set_cells(lacuna_model* model, int64_t rows, int32_t columns, const int32_t* cells,
                     int32_t batch_size, const int32_t* boundaries, const int32_t* extents);

/* Runs a model of one input. `features` is [rows][channels], with a row for each cell. In
 * LACUNA_FLOAT16, a feature that is not finite or a value that overflows anywhere in the network
 * gives LACUNA_INVALID_ARGUMENT. */
int lacuna_run(lacuna_model* model, int scalar, int64_t rows, int32_t channels,
               const void* features);

/* For a model with any number of inputs, which are numbered from 0. */
int lacuna_input_count(const lacuna_model* model, int* count);
/* `columns` is that of the input's cells, or 0 for a list of rows, such as points, which has no
 * cells. `cells_of` is the first input that lies on the same cells, and so `input` itself unless it
 * shares those of an earlier one. Pass NULL for what you do not need. */
int lacuna_describe_input(const lacuna_model* model, int input, int32_t* channels, int32_t* columns,
                          int* cells_of);
/* As lacuna_set_cells(), for `input` and all that share its cells. It forgets their features. */
int lacuna_set_input_cells(lacuna_model* model, int input, int64_t rows, int32_t columns,
                           const int32_t* cells, int32_t batch_size, const int32_t* boundaries,
                           const int32_t* extents);
/* `features` is [rows][channels], with a row for each cell, or with any rows for a list. They are
 * kept from run to run. */
int lacuna_set_input_features(lacuna_model* model, int input, int scalar, int64_t rows,
                              int32_t channels, const void* features);
/* As lacuna_run(), on the features that all inputs have been given. */
int lacuna_run_inputs(lacuna_model* model);

/* The outputs of the latest run, numbered from 0. A sparse one is [rows][channels], and has an
 * input's cells, in their order, if the network ends on them. One with a row for each sample is
 * [batch size][channels] on every rank. A dense one has up to five axes, and any further ones are
 * merged into the fifth. Unused extents are 1. */
int lacuna_output_count(const lacuna_model* model, int* count);
int lacuna_output_shape(const lacuna_model* model, int output, int* axes, int64_t extents[5]);
/* Those of its cells: 4, or 5 on four axes, or 0 for a dense output. */
int lacuna_output_columns(const lacuna_model* model, int output, int32_t* columns);
/* `room` is the number of values that the array can take. */
int lacuna_read_output(const lacuna_model* model, int output, int scalar, int64_t room,
                       void* values);
int lacuna_read_output_cells(const lacuna_model* model, int output, int64_t room, int32_t* cells);

#ifdef __cplusplus
}
#endif

#endif
