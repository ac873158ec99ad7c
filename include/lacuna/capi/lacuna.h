#ifndef LACUNA_CAPI_LACUNA_H
#define LACUNA_CAPI_LACUNA_H

/* Running, building and training networks from C. Cells and features may lie in host memory or in
 * the GPU's, and no call keeps a pointer to them. A function that returns int gives a
 * lacuna_status, also for a handle that is NULL, freed or of another kind. Any thread may call, but
 * only one at a time on each model. */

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

/* For lacuna_load_model_with(), joined by |. The first four are for ONNX models. */
enum lacuna_load_flag {
  /* Each layer follows its precision and int8 ranges in the model. It needs LACUNA_FLOAT16. */
  LACUNA_INT8 = 1,
  /* Weights are held in int8, and features are not quantised. */
  LACUNA_INT8_WEIGHTS = 2,
  /* If the file does not say, its 1x1x1 weights are [in, out], as from spconv 2, */
  LACUNA_POINTWISE_SPCONV = 4,
  /* or [out, in], as from spconv 1. */
  LACUNA_POINTWISE_AS_SHAPED = 8,
  /* Raw points are taken even if they are unlike those of training. */
  LACUNA_ALLOW_UNLIKE = 16,
  /* lacuna_classify_points() captures no CUDA graph. Give this if another thread may synchronise
   * the whole device during that call, which would make both fail. */
  LACUNA_NO_GRAPH = 32
};

enum lacuna_boundary { LACUNA_UNBOUNDED = 0, LACUNA_BOUNDED = 1, LACUNA_PERIODIC = 2 };

enum lacuna_loss {
  LACUNA_MEAN_SQUARED_ERROR = 0,
  LACUNA_MEAN_ABSOLUTE_ERROR = 1,
  /* The output holds logits. Its target has one channel, with a class, or -1 to skip the row. */
  LACUNA_CROSS_ENTROPY = 2
};

/* The kinds of layers have distinct numbers, so that one in the wrong call is refused. */
enum lacuna_activation {
  LACUNA_RELU = 1,
  LACUNA_LEAKY_RELU = 2, /* with a slope of 0.01 */
  LACUNA_SIGMOID = 3,
  LACUNA_TANH = 4,
  LACUNA_SILU = 5,
  LACUNA_GELU = 6,
  LACUNA_SOFTPLUS = 7
};
enum lacuna_norm { LACUNA_BATCH_NORM = 20, LACUNA_INSTANCE_NORM = 21, LACUNA_LAYER_NORM = 22 };
enum lacuna_pooling { LACUNA_AVERAGE_POOLING = 30, LACUNA_MAX_POOLING = 31 };
enum lacuna_interpolation { LACUNA_NEAREST = 40, LACUNA_TRILINEAR = 41 };
enum lacuna_combination {
  LACUNA_ADD = 50,
  LACUNA_SUBTRACT = 51,
  LACUNA_MULTIPLY = 52,
  LACUNA_CONCATENATE = 53
};

typedef struct lacuna_model lacuna_model;     /* NOLINT(modernize-use-using) */
typedef struct lacuna_builder lacuna_builder; /* NOLINT(modernize-use-using) */

/* An array of the caller's, with a row for each cell. One whose fields are all zero is *left out*.
 * An array is used where it lies if it is row-major without gaps, has the model's scalar type, and
 * is in the memory of the device that computes. Any other is converted on the way. */
typedef struct lacuna_array { /* NOLINT(modernize-use-using) */
  void* values;
  int32_t scalar;
  int32_t channels;
  int64_t rows;
  /* The distances between rows and between channels, in values. 0 stands for `channels` and 1. */
  int64_t row_stride;
  int64_t channel_stride;
} lacuna_array;

/* Describes [rows][channels] without gaps. */
lacuna_array lacuna_array_of(const void* values, int scalar, int64_t rows, int32_t channels);

/* Why this thread's latest failed call failed, or "". It is valid until the next failure. */
const char* lacuna_last_error(void);

/* Kokkos must be running while there are models. A program that does not use it itself calls each
 * of these once. `device` is the GPU to use, or -1 for Kokkos's choice. */
int lacuna_start_kokkos(int device);
int lacuna_stop_kokkos(void);

/* A GPU for this rank, such that the ranks of a node take its GPUs in turn. Collective. Here and
 * below, `communicator` is a Fortran handle, as MPI_Comm_c2f() gives. */
int lacuna_choose_device(int communicator, int* device);

/* Reads a checkpoint or an ONNX model. A checkpoint brings its optimiser and losses along. On
 * failure `*model` is NULL. */
int lacuna_load_model(const char* path, int scalar, lacuna_model** model);
int lacuna_load_model_with(const char* path, int scalar, int flags, lacuna_model** model);
/* Accepts NULL. For any other handle that is no model, it only sets lacuna_last_error(). */
void lacuna_free_model(lacuna_model* model);

/* Writes the network, its optimiser and its losses, for any number of ranks to load. */
int lacuna_save_checkpoint(lacuna_model* model, const char* path);
/* Writes the network for inference, with the ranges that lacuna_calibrate() has found. */
int lacuna_save_onnx(lacuna_model* model, const char* path);

/* From now on the model's work is queued on this cudaStream_t or hipStream_t, and a call may return
 * before it has finished with arrays on the GPU. Until then, each call waits for its work. The
 * stream must live until the model is freed or gets another. A change of stream forgets the inputs.
 * A build without a GPU takes only NULL. */
int lacuna_set_stream(lacuna_model* model, void* stream);

/* Shares the model's grid between ranks, and forgets its inputs. Each rank then passes the cells
 * that it owns, or its part of a list. This and all calls that set an input, or run, train or save
 * the model, are collective. Given a valid model, they fail on all ranks or none. */
int lacuna_set_communicator(lacuna_model* model, int communicator);

/* The cells of the first input. `cells` is [rows][columns], with the 4 columns batch index, a0, a1,
 * a2, or with 5 for a model on four axes. `boundaries` and `extents` have an entry for each axis,
 * or are both NULL for the grid that the model was made for, which is unbounded if the file names
 * none. The cells are copied. Their maps are kept from run to run, and also when this call brings
 * the same cells again. */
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
 * copied, and kept from run to run. */
int lacuna_set_input_features(lacuna_model* model, int input, int scalar, int64_t rows,
                              int32_t channels, const void* features);
/* As lacuna_run(), on the features that all inputs have been given. */
int lacuna_run_inputs(lacuna_model* model);

/* Runs the model from the caller's arrays into the caller's arrays, which may be the same. There is
 * one for each input, and one that is left out stands for the features that the input was given
 * earlier. There is one for each output, of just its size, or `output_count` is 0. An output that
 * gets no array is kept for lacuna_read_output(). After a failure the output arrays hold nothing of
 * use. */
int lacuna_infer(lacuna_model* model, int input_count, const lacuna_array* inputs, int output_count,
                 const lacuna_array* outputs);

/* Widens the int8 ranges to hold this frame's values. It needs a model on one rank. Training
 * discards the ranges. */
int lacuna_calibrate(lacuna_model* model, int input_count, const lacuna_array* inputs);

/* A segmentation from `lacuna train` carries its preprocessing, in a checkpoint and in an exported
 * model alike. It takes raw points: rows of x, y, z and then the features that it learnt from. */

/* The values in a point, and the number of classes. Both are 0 for a model that takes no raw
 * points. Pass NULL for what you do not need. */
int lacuna_describe_points(const lacuna_model* model, int32_t* columns, int32_t* classes);
/* The name of a column, counted from 0. Here and below, names live as long as the model. */
int lacuna_point_column(const lacuna_model* model, int column, const char** name);
/* The id of a class, counted from 0, and its name or "". Pass NULL for what you do not need. */
int lacuna_describe_class(const lacuna_model* model, int index, int32_t* id, const char** name);
/* Gives each point's class id. `room` is the number of values that `classes` can take. Map
 * coordinates need LACUNA_FLOAT64. A point that is not finite gets the lowest id that training
 * ignored, or 0. Points whose features or places are unlike those of training give
 * LACUNA_INVALID_ARGUMENT. On several ranks, each passes any of the points. It waits for the
 * network, even on a stream, and leaves the model's cells, features and outputs as they were. */
int lacuna_classify_points(lacuna_model* model, const lacuna_array* points, int64_t room,
                           int32_t* classes);
/* As lacuna_calibrate(), on raw points. */
int lacuna_calibrate_points(lacuna_model* model, const lacuna_array* points);

int lacuna_output_count(const lacuna_model* model, int* count);
/* `cells_of` is the first input whose rows the output has, or -1 if it has rows of its own or is
 * dense. Pass NULL for what you do not need. */
int lacuna_describe_output(const lacuna_model* model, int output, int32_t* channels, int* cells_of);

/* The outputs of the latest run, numbered from 0. A sparse one is [rows][channels], and has an
 * input's cells, in their order, if the network ends on them. One with a row for each sample is
 * [batch size][channels] on every rank. A dense one has up to five axes, and any further ones are
 * merged into the fifth. Unused extents are 1. */
int lacuna_output_shape(const lacuna_model* model, int output, int* axes, int64_t extents[5]);
/* Those of its cells: 4, or 5 on four axes, or 0 for a dense output. */
int lacuna_output_columns(const lacuna_model* model, int output, int32_t* columns);
/* `room` is the number of values that the array can take. */
int lacuna_read_output(const lacuna_model* model, int output, int scalar, int64_t room,
                       void* values);
int lacuna_read_output_cells(const lacuna_model* model, int output, int64_t room, int32_t* cells);

/* Training. These calls and lacuna_save_checkpoint() refuse a model that has a dense output or was
 * loaded with an int8 flag. Inputs are as for lacuna_infer(). */

/* Choose the optimiser, with PyTorch's formulas. If the model has one of that kind already, as from
 * a checkpoint, its moments and its count of steps are kept. `max_gradient_norm` limits the
 * Euclidean norm of all gradients together, unless it is 0. */
int lacuna_use_sgd(lacuna_model* model, double learning_rate, double momentum, double weight_decay,
                   double max_gradient_norm);
/* The same for AdamW. */
int lacuna_use_adamw(lacuna_model* model, double learning_rate, double beta1, double beta2,
                     double epsilon, double weight_decay, double max_gradient_norm);
int lacuna_set_learning_rate(lacuna_model* model, double learning_rate);
/* The optimiser's steps so far, with those before its checkpoint, or 0 if there is none. */
int lacuna_step_count(const lacuna_model* model, int64_t* steps);

/* Each output starts with LACUNA_MEAN_SQUARED_ERROR and a weight of 1. */
int lacuna_set_loss(lacuna_model* model, int output, int loss, double weight);

/* One step on the weighted sum of the outputs' losses. There is a target for each output, and an
 * output whose target is left out does not count. Unless `loss` is NULL, it gets that sum before
 * the step, over the rows of all ranks. A gradient that is not finite gives
 * LACUNA_INVALID_ARGUMENT, but still counts as a step. After any failure the network is as it was.
 */
int lacuna_train_step(lacuna_model* model, int input_count, const lacuna_array* inputs,
                      int output_count, const lacuna_array* targets, double* loss);

/* The vector-Jacobian product of lacuna_infer(), which changes nothing in the model. `upstream` has
 * the gradient for each output, and one that is left out counts as zeros. `gradients` has an array
 * for each input, and those that are left out are not computed. */
int lacuna_vjp(lacuna_model* model, int input_count, const lacuna_array* inputs, int output_count,
               const lacuna_array* upstream, int gradient_count, const lacuna_array* gradients);
/* The same, but it also adds to the gradients of the parameters, for a loss that the caller
 * computes. `gradient_count` may be 0. */
int lacuna_backward(lacuna_model* model, int input_count, const lacuna_array* inputs,
                    int output_count, const lacuna_array* upstream, int gradient_count,
                    const lacuna_array* gradients);
/* Updates the parameters by the gradients that lacuna_backward() has added up, and clears those. */
int lacuna_optimizer_step(lacuna_model* model);

/* Building a network on three axes. Each lacuna_add call gives the number of its result in `y`, by
 * which later layers name it. A call that fails adds nothing. */

int lacuna_new_builder(lacuna_builder** builder);
/* As lacuna_free_model(). */
void lacuna_free_builder(lacuna_builder* builder);

/* Inputs are numbered in the order of these calls. `cells_of` is the `y` of an earlier input whose
 * cells this one shares, or -1 for cells of its own. */
int lacuna_add_input(lacuna_builder* builder, int32_t channels, int cells_of, int* y);
/* `kernel` and `stride` have three entries. If `stride` is NULL or all ones, the result is on the
 * cells of `x`. Otherwise it is on the cells floor(position / stride), and the padding is
 * (kernel - stride + 1) / 2, or 0 if that is negative. */
int lacuna_add_convolution(lacuna_builder* builder, int x, int32_t channels, const int32_t* kernel,
                           const int32_t* stride, int has_bias, int* y);
/* The transpose of the convolution that leads from the level of `onto` to that of `x`. The result
 * is on the cells of `onto`. */
int lacuna_add_transposed_convolution(lacuna_builder* builder, int x, int onto, int32_t channels,
                                      const int32_t* kernel, int has_bias, int* y);
int lacuna_add_activation(lacuna_builder* builder, int x, int activation, int* y);
int lacuna_add_norm(lacuna_builder* builder, int x, int norm, int* y);
/* Each cell floor(position / factor) gets the mean or the maximum of its active cells. `factor` has
 * three entries. */
int lacuna_add_pooling(lacuna_builder* builder, int x, int pooling, const int32_t* factor, int* y);
/* Onto the finer cells of `onto`. */
int lacuna_add_upsampling(lacuna_builder* builder, int x, int onto, int interpolation, int* y);
/* A sum or a difference is on the cells that either side has, and the others on those of both. */
int lacuna_add_combination(lacuna_builder* builder, int a, int b, int combination, int* y);
/* Outputs are numbered in the order of these calls. */
int lacuna_add_output(lacuna_builder* builder, int x);

/* A new model for an unbounded grid, whose first weights depend only on the layers and on `seed`.
 * On failure `*model` is NULL. */
int lacuna_build_model(lacuna_builder* builder, int scalar, int64_t seed, lacuna_model** model);

#ifdef __cplusplus
}
#endif

#endif
