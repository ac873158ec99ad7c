! lacuna.h for Fortran 2018, which has the contracts. Each function returns a status. Arrays have
! their axes reversed: cells(4, rows) and features(channels, rows). Inputs, outputs, columns and
! classes are numbered from 1, and batch indices and positions from 0. The texts of errors count
! everything from 0.
module lacuna
  use, intrinsic :: iso_c_binding
  implicit none
  private

  integer, parameter, public :: lacuna_ok = 0, lacuna_invalid_argument = 1, lacuna_file_error = 2, &
                                lacuna_out_of_memory = 3, lacuna_other_error = 4
  integer, parameter, public :: lacuna_float64 = 0, lacuna_float32 = 1, lacuna_float16 = 2, &
                                lacuna_bfloat16 = 3
  integer, parameter, public :: lacuna_int8 = 1, lacuna_int8_weights = 2, &
                                lacuna_pointwise_spconv = 4, lacuna_pointwise_as_shaped = 8, &
                                lacuna_allow_unlike = 16, lacuna_no_graph = 32
  integer, parameter, public :: lacuna_unbounded = 0, lacuna_bounded = 1, lacuna_periodic = 2
  integer, parameter, public :: lacuna_mean_squared_error = 0, lacuna_mean_absolute_error = 1, &
                                lacuna_cross_entropy = 2
  integer, parameter, public :: lacuna_relu = 1, lacuna_leaky_relu = 2, lacuna_sigmoid = 3, &
                                lacuna_tanh = 4, lacuna_silu = 5, lacuna_gelu = 6, lacuna_softplus = 7
  integer, parameter, public :: lacuna_batch_norm = 20, lacuna_instance_norm = 21, &
                                lacuna_layer_norm = 22
  integer, parameter, public :: lacuna_average_pooling = 30, lacuna_max_pooling = 31
  integer, parameter, public :: lacuna_nearest = 40, lacuna_trilinear = 41
  integer, parameter, public :: lacuna_add = 50, lacuna_subtract = 51, lacuna_multiply = 52, &
                                lacuna_concatenate = 53

  type, public :: lacuna_model
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: lacuna_builder
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  ! A list of these through which a call writes is a target, or gfortran would assume that nothing
  ! which they point to changes.
  type, bind(c), public :: lacuna_array
    type(c_ptr) :: values = c_null_ptr
    integer(c_int32_t) :: scalar = 0, channels = 0
    integer(c_int64_t) :: rows = 0, row_stride = 0, channel_stride = 0
  end type

  type(lacuna_array), parameter, public :: lacuna_left_out = lacuna_array()

  public :: lacuna_last_error, lacuna_start_kokkos, lacuna_stop_kokkos, lacuna_choose_device, &
            lacuna_load_model, lacuna_free_model, lacuna_set_communicator, lacuna_set_cells, &
            lacuna_run, lacuna_output_count, lacuna_output_shape, lacuna_read_output, &
            lacuna_read_output_cells, lacuna_input_count, lacuna_describe_input, &
            lacuna_set_input_cells, lacuna_set_input_features, lacuna_run_inputs, &
            lacuna_output_columns, lacuna_describe_output, lacuna_array_of, lacuna_infer, &
            lacuna_calibrate, lacuna_set_stream, lacuna_save_checkpoint, lacuna_save_onnx
  public :: lacuna_describe_points, lacuna_point_column, lacuna_describe_class, &
            lacuna_classify_points, lacuna_calibrate_points
  public :: lacuna_use_sgd, lacuna_use_adamw, lacuna_set_learning_rate, lacuna_step_count, &
            lacuna_set_loss, lacuna_train_step, lacuna_vjp, lacuna_backward, lacuna_optimizer_step
  public :: lacuna_new_builder, lacuna_free_builder, lacuna_add_input, lacuna_add_convolution, &
            lacuna_add_transposed_convolution, lacuna_add_activation, lacuna_add_norm, &
            lacuna_add_pooling, lacuna_add_upsampling, lacuna_add_combination, lacuna_add_output, &
            lacuna_build_model

  ! Describes values(rows) or values(channels, rows), or with `rows_first` values(rows, channels),
  ! where they lie. Any section will do. The arguments are pointers so that the compiler insists on
  ! a target, of which it makes no temporary copy.
  interface lacuna_array_of
    module procedure field_float32, field_float64, fields_float32, fields_float64
  end interface

  interface lacuna_run
    module procedure run_float32, run_float64
  end interface

  interface lacuna_set_input_features
    module procedure features_float32, features_float64
  end interface

  interface lacuna_read_output
    module procedure read_float32, read_float64
  end interface

  interface
    integer(c_int) function lacuna_start_kokkos(device) bind(c)
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function lacuna_stop_kokkos() bind(c)
      import
    end function
    integer(c_int) function lacuna_choose_device(communicator, device) bind(c)
      import
      integer(c_int), value :: communicator
      integer(c_int), intent(out) :: device
    end function
    type(c_ptr) function c_last_error() bind(c, name='lacuna_last_error')
      import
    end function
    integer(c_size_t) function c_length(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function c_load(path, scalar, flags, model) bind(c, name='lacuna_load_model_with')
      import
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int), value :: scalar, flags
      type(c_ptr), intent(out) :: model
    end function
    subroutine c_free(model) bind(c, name='lacuna_free_model')
      import
      type(c_ptr), value :: model
    end subroutine
    integer(c_int) function c_share(model, communicator) bind(c, name='lacuna_set_communicator')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: communicator
    end function
    integer(c_int) function c_input_count(model, count) bind(c, name='lacuna_input_count')
      import
      type(c_ptr), value :: model
      integer(c_int), intent(out) :: count
    end function
    integer(c_int) function c_describe(model, input, channels, columns, cells_of) &
        bind(c, name='lacuna_describe_input')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input
      integer(c_int32_t), intent(out) :: channels, columns
      integer(c_int), intent(out) :: cells_of
    end function
    integer(c_int) function c_set_cells(model, input, rows, columns, cells, batch_size, boundaries, &
                                        extents) bind(c, name='lacuna_set_input_cells')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input
      integer(c_int64_t), value :: rows
      integer(c_int32_t), intent(in) :: cells(*)
      integer(c_int32_t), intent(in), optional :: boundaries(4), extents(4)
      integer(c_int32_t), value :: columns, batch_size
    end function
    integer(c_int) function c_set_features(model, input, scalar, rows, channels, features) &
        bind(c, name='lacuna_set_input_features')
      import
      type(c_ptr), value :: model, features
      integer(c_int), value :: input, scalar
      integer(c_int64_t), value :: rows
      integer(c_int32_t), value :: channels
    end function
    integer(c_int) function c_run_inputs(model) bind(c, name='lacuna_run_inputs')
      import
      type(c_ptr), value :: model
    end function
    integer(c_int) function c_run(model, scalar, rows, channels, features) bind(c, name='lacuna_run')
      import
      type(c_ptr), value :: model, features
      integer(c_int), value :: scalar
      integer(c_int64_t), value :: rows
      integer(c_int32_t), value :: channels
    end function
    integer(c_int) function c_count(model, count) bind(c, name='lacuna_output_count')
      import
      type(c_ptr), value :: model
      integer(c_int), intent(out) :: count
    end function
    integer(c_int) function c_shape(model, output, axes, extents) bind(c, name='lacuna_output_shape')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: output
      integer(c_int), intent(out) :: axes
      integer(c_int64_t), intent(out) :: extents(5)
    end function
    integer(c_int) function c_columns(model, output, columns) bind(c, name='lacuna_output_columns')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: output
      integer(c_int32_t), intent(out) :: columns
    end function
    integer(c_int) function c_read(model, output, scalar, room, values) &
        bind(c, name='lacuna_read_output')
      import
      type(c_ptr), value :: model, values
      integer(c_int), value :: output, scalar
      integer(c_int64_t), value :: room
    end function
    integer(c_int) function c_read_cells(model, output, room, cells) &
        bind(c, name='lacuna_read_output_cells')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: output
      integer(c_int64_t), value :: room
      integer(c_int32_t), intent(out) :: cells(*)
    end function
    integer(c_int) function c_save_checkpoint(model, path) bind(c, name='lacuna_save_checkpoint')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function c_save_onnx(model, path) bind(c, name='lacuna_save_onnx')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function c_set_stream(model, stream) bind(c, name='lacuna_set_stream')
      import
      type(c_ptr), value :: model, stream
    end function
    integer(c_int) function c_infer(model, input_count, inputs, output_count, outputs) bind(c, &
        name='lacuna_infer')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input_count, output_count
      type(lacuna_array), intent(in) :: inputs(*)
      type(lacuna_array), intent(in), optional, target :: outputs(*)
    end function
    integer(c_int) function c_calibrate(model, input_count, inputs) bind(c, name='lacuna_calibrate')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input_count
      type(lacuna_array), intent(in) :: inputs(*)
    end function
    integer(c_int) function c_describe_points(model, columns, classes) bind(c, &
        name='lacuna_describe_points')
      import
      type(c_ptr), value :: model
      integer(c_int32_t), intent(out) :: columns, classes
    end function
    integer(c_int) function c_point_column(model, column, name) bind(c, name='lacuna_point_column')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: column
      type(c_ptr), intent(out) :: name
    end function
    integer(c_int) function c_describe_class(model, index, id, name) bind(c, &
        name='lacuna_describe_class')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: index
      integer(c_int32_t), intent(out) :: id
      type(c_ptr), intent(out) :: name
    end function
    integer(c_int) function c_classify_points(model, points, room, classes) bind(c, &
        name='lacuna_classify_points')
      import
      type(c_ptr), value :: model
      type(lacuna_array), intent(in) :: points
      integer(c_int64_t), value :: room
      integer(c_int32_t), intent(inout) :: classes(*)
    end function
    integer(c_int) function c_calibrate_points(model, points) bind(c, &
        name='lacuna_calibrate_points')
      import
      type(c_ptr), value :: model
      type(lacuna_array), intent(in) :: points
    end function
    integer(c_int) function c_describe_output(model, output, channels, cells_of) bind(c, &
        name='lacuna_describe_output')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: output
      integer(c_int32_t), intent(out) :: channels
      integer(c_int), intent(out) :: cells_of
    end function
    integer(c_int) function c_use_sgd(model, rate, momentum, decay, limit) bind(c, &
        name='lacuna_use_sgd')
      import
      type(c_ptr), value :: model
      real(c_double), value :: rate, momentum, decay, limit
    end function
    integer(c_int) function c_use_adamw(model, rate, beta1, beta2, epsilon, decay, limit) &
        bind(c, name='lacuna_use_adamw')
      import
      type(c_ptr), value :: model
      real(c_double), value :: rate, beta1, beta2, epsilon, decay, limit
    end function
    integer(c_int) function c_set_learning_rate(model, rate) bind(c, &
        name='lacuna_set_learning_rate')
      import
      type(c_ptr), value :: model
      real(c_double), value :: rate
    end function
    integer(c_int) function c_step_count(model, steps) bind(c, name='lacuna_step_count')
      import
      type(c_ptr), value :: model
      integer(c_int64_t), intent(out) :: steps
    end function
    integer(c_int) function c_set_loss(model, output, loss, weight) bind(c, name='lacuna_set_loss')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: output, loss
      real(c_double), value :: weight
    end function
    integer(c_int) function c_train_step(model, input_count, inputs, output_count, targets, &
        loss) bind(c, name='lacuna_train_step')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input_count, output_count
      type(lacuna_array), intent(in) :: inputs(*), targets(*)
      real(c_double), intent(out), optional :: loss
    end function
    integer(c_int) function c_vjp(model, input_count, inputs, output_count, upstream, &
        gradient_count, gradients) bind(c, name='lacuna_vjp')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input_count, output_count, gradient_count
      type(lacuna_array), intent(in) :: inputs(*), upstream(*)
      type(lacuna_array), intent(in), target :: gradients(*)
    end function
    integer(c_int) function c_backward(model, input_count, inputs, output_count, upstream, &
        gradient_count, gradients) bind(c, name='lacuna_backward')
      import
      type(c_ptr), value :: model
      integer(c_int), value :: input_count, output_count, gradient_count
      type(lacuna_array), intent(in) :: inputs(*), upstream(*)
      type(lacuna_array), intent(in), optional, target :: gradients(*)
    end function
    integer(c_int) function c_optimizer_step(model) bind(c, name='lacuna_optimizer_step')
      import
      type(c_ptr), value :: model
    end function
    integer(c_int) function c_new_builder(builder) bind(c, name='lacuna_new_builder')
      import
      type(c_ptr), intent(out) :: builder
    end function
    subroutine c_free_builder(builder) bind(c, name='lacuna_free_builder')
      import
      type(c_ptr), value :: builder
    end subroutine
    integer(c_int) function c_add_input(builder, channels, cells_of, y) bind(c, &
        name='lacuna_add_input')
      import
      type(c_ptr), value :: builder
      integer(c_int32_t), value :: channels
      integer(c_int), value :: cells_of
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_convolution(builder, x, channels, kernel, stride, has_bias, &
        y) bind(c, name='lacuna_add_convolution')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, has_bias
      integer(c_int32_t), value :: channels
      integer(c_int32_t), intent(in) :: kernel(3), stride(3)
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_transposed_convolution(builder, x, onto, channels, kernel, &
        has_bias, y) bind(c, name='lacuna_add_transposed_convolution')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, onto, has_bias
      integer(c_int32_t), value :: channels
      integer(c_int32_t), intent(in) :: kernel(3)
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_activation(builder, x, activation, y) bind(c, &
        name='lacuna_add_activation')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, activation
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_norm(builder, x, norm, y) bind(c, name='lacuna_add_norm')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, norm
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_pooling(builder, x, pooling, factor, y) bind(c, &
        name='lacuna_add_pooling')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, pooling
      integer(c_int32_t), intent(in) :: factor(3)
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_upsampling(builder, x, onto, interpolation, y) bind(c, &
        name='lacuna_add_upsampling')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x, onto, interpolation
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_combination(builder, a, b, combination, y) bind(c, &
        name='lacuna_add_combination')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: a, b, combination
      integer(c_int), intent(out) :: y
    end function
    integer(c_int) function c_add_output(builder, x) bind(c, name='lacuna_add_output')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: x
    end function
    integer(c_int) function c_build_model(builder, scalar, seed, model) bind(c, &
        name='lacuna_build_model')
      import
      type(c_ptr), value :: builder
      integer(c_int), value :: scalar
      integer(c_int64_t), value :: seed
      type(c_ptr), intent(out) :: model
    end function
  end interface

contains

  function lacuna_last_error() result(text)
    character(:), allocatable :: text
    text = string_at(c_last_error())
  end function

  function string_at(start) result(text)
    type(c_ptr), intent(in) :: start
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    call c_f_pointer(start, letters, [c_length(start)])
    allocate (character(size(letters)) :: text)
    do i = 1, size(letters)
      text(i:i) = letters(i)
    end do
  end function

  ! `flags` is a sum of those that lacuna_load_model_with takes.
  integer function lacuna_load_model(path, scalar, model, flags) result(status)
    character(*), intent(in) :: path
    integer, intent(in) :: scalar
    type(lacuna_model), intent(out) :: model
    integer, intent(in), optional :: flags
    integer(c_int) :: chosen
    chosen = 0
    if (present(flags)) chosen = flags
    status = c_load(trim(path)//c_null_char, scalar, chosen, model%handle)
  end function

  subroutine lacuna_free_model(model)
    type(lacuna_model), intent(inout) :: model
    call c_free(model%handle)
    model%handle = c_null_ptr
  end subroutine

  ! With mpi_f08, pass communicator%mpi_val.
  integer function lacuna_set_communicator(model, communicator) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: communicator
    status = c_share(model%handle, communicator)
  end function

  integer function lacuna_input_count(model, count) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(out) :: count
    status = c_input_count(model%handle, count)
  end function

  integer function lacuna_describe_input(model, input, channels, columns, cells_of) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: input
    integer, intent(out), optional :: channels, columns, cells_of
    integer(c_int32_t) :: its_channels, its_columns
    integer(c_int) :: owner
    status = c_describe(model%handle, input - 1, its_channels, its_columns, owner)
    if (status /= lacuna_ok) return
    if (present(channels)) channels = its_channels
    if (present(columns)) columns = its_columns
    if (present(cells_of)) cells_of = owner + 1
  end function

  ! By default there is one sample, on the model's own grid. Axes with extents are bounded.
  integer function lacuna_set_input_cells(model, input, cells, batch_size, boundaries, extents) &
      result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: input
    integer(c_int32_t), intent(in) :: cells(:, :)
    integer, intent(in), optional :: batch_size, boundaries(:), extents(:)
    integer(c_int32_t) :: samples
    ! Left unallocated, these reach C as NULL.
    integer(c_int32_t), allocatable :: kinds(:), sizes(:)
    samples = 1
    if (present(boundaries) .or. present(extents)) then
      allocate(kinds(4), sizes(4))
      sizes = 0
    end if
    if (present(batch_size)) samples = batch_size
    ! An axis that these arrays lack gets a value that is refused.
    if (present(extents)) then
      kinds = lacuna_bounded
      sizes = reshape(extents, [4], pad=[0])
    end if
    if (present(boundaries)) kinds = reshape(boundaries, [4], pad=[-1])
    status = c_set_cells(model%handle, input - 1, size(cells, 2, c_int64_t), &
                         size(cells, 1, c_int32_t), cells, samples, kinds, sizes)
  end function

  integer function lacuna_set_cells(model, cells, batch_size, boundaries, extents) result(status)
    type(lacuna_model), intent(in) :: model
    integer(c_int32_t), intent(in) :: cells(:, :)
    integer, intent(in), optional :: batch_size, boundaries(:), extents(:)
    status = lacuna_set_input_cells(model, 1, cells, batch_size, boundaries, extents)
  end function

  integer function features_float32(model, input, features) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: input
    real(c_float), intent(in), contiguous, target :: features(:, :)
    type(c_ptr) :: first
    first = c_null_ptr
    if (size(features) > 0) first = c_loc(features)
    status = c_set_features(model%handle, input - 1, lacuna_float32, size(features, 2, c_int64_t), &
                            size(features, 1), first)
  end function

  integer function features_float64(model, input, features) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: input
    real(c_double), intent(in), contiguous, target :: features(:, :)
    type(c_ptr) :: first
    first = c_null_ptr
    if (size(features) > 0) first = c_loc(features)
    status = c_set_features(model%handle, input - 1, lacuna_float64, size(features, 2, c_int64_t), &
                            size(features, 1), first)
  end function

  integer function lacuna_run_inputs(model) result(status)
    type(lacuna_model), intent(in) :: model
    status = c_run_inputs(model%handle)
  end function

  integer function run_float32(model, features) result(status)
    type(lacuna_model), intent(in) :: model
    real(c_float), intent(in), contiguous, target :: features(:, :)
    type(c_ptr) :: first
    first = c_null_ptr
    if (size(features) > 0) first = c_loc(features)
    status = c_run(model%handle, lacuna_float32, size(features, 2, c_int64_t), size(features, 1), first)
  end function

  integer function run_float64(model, features) result(status)
    type(lacuna_model), intent(in) :: model
    real(c_double), intent(in), contiguous, target :: features(:, :)
    type(c_ptr) :: first
    first = c_null_ptr
    if (size(features) > 0) first = c_loc(features)
    status = c_run(model%handle, lacuna_float64, size(features, 2, c_int64_t), size(features, 1), first)
  end function

  integer function lacuna_output_count(model, count) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(out) :: count
    status = c_count(model%handle, count)
  end function

  ! In Fortran's order: (channels, rows), or (a2, a1, a0, channels, batch) for a dense output.
  integer function lacuna_output_shape(model, output, extents) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    integer(c_int64_t), allocatable, intent(out) :: extents(:)
    integer(c_int64_t) :: row_major(5)
    integer(c_int) :: axes
    status = c_shape(model%handle, output - 1, axes, row_major)
    if (status == lacuna_ok) extents = row_major(axes:1:-1)
  end function

  integer function lacuna_output_columns(model, output, columns) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    integer, intent(out) :: columns
    status = c_columns(model%handle, output - 1, columns)
  end function

  ! These allocate. All axes of a dense output but its first are merged; reshape() parts them.
  integer function read_float32(model, output, values) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    real(c_float), allocatable, target, intent(out) :: values(:, :)
    integer(c_int64_t), allocatable :: extents(:)
    status = lacuna_output_shape(model, output, extents)
    if (status /= lacuna_ok) return
    allocate (values(extents(1), product(extents(2:))))
    if (product(extents) == 0) return
    status = c_read(model%handle, output - 1, lacuna_float32, product(extents), c_loc(values))
  end function

  integer function read_float64(model, output, values) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    real(c_double), allocatable, target, intent(out) :: values(:, :)
    integer(c_int64_t), allocatable :: extents(:)
    status = lacuna_output_shape(model, output, extents)
    if (status /= lacuna_ok) return
    allocate (values(extents(1), product(extents(2:))))
    if (product(extents) == 0) return
    status = c_read(model%handle, output - 1, lacuna_float64, product(extents), c_loc(values))
  end function

  integer function lacuna_read_output_cells(model, output, cells) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    integer(c_int32_t), allocatable, intent(out) :: cells(:, :)
    integer(c_int64_t), allocatable :: extents(:)
    integer :: columns
    status = lacuna_output_shape(model, output, extents)
    if (status == lacuna_ok) status = lacuna_output_columns(model, output, columns)
    if (status /= lacuna_ok) return
    allocate (cells(columns, extents(size(extents))))
    status = c_read_cells(model%handle, output - 1, size(cells, kind=c_int64_t), cells)
  end function

  type(lacuna_array) function field_float32(values) result(array)
    real(c_float), pointer, intent(in) :: values(:)
    array = lacuna_array(scalar=lacuna_float32, channels=1)
    if (.not. associated(values)) return
    array%rows = size(values, kind=c_int64_t)
    associate (first => lbound(values, 1))
      if (array%rows > 0) array%values = c_loc(values(first))
      if (array%rows > 1) array%row_stride = stride_to(array, c_loc(values(first + 1)))
    end associate
  end function

  type(lacuna_array) function fields_float32(values, rows_first) result(array)
    real(c_float), pointer, intent(in) :: values(:, :)
    logical, intent(in), optional :: rows_first
    integer(c_int64_t) :: strides(2)
    array = lacuna_array(scalar=lacuna_float32, channels=1)
    if (.not. associated(values)) return
    strides = 0
    if (size(values, kind=c_int64_t) > 0) then
      associate (i => lbound(values, 1), j => lbound(values, 2))
        array%values = c_loc(values(i, j))
        if (size(values, 1) > 1) strides(1) = stride_to(array, c_loc(values(i + 1, j)))
        if (size(values, 2) > 1) strides(2) = stride_to(array, c_loc(values(i, j + 1)))
      end associate
    end if
    call set_axes(array, shape(values, c_int64_t), strides, rows_first)
  end function

  type(lacuna_array) function field_float64(values) result(array)
    real(c_double), pointer, intent(in) :: values(:)
    array = lacuna_array(scalar=lacuna_float64, channels=1)
    if (.not. associated(values)) return
    array%rows = size(values, kind=c_int64_t)
    associate (first => lbound(values, 1))
      if (array%rows > 0) array%values = c_loc(values(first))
      if (array%rows > 1) array%row_stride = stride_to(array, c_loc(values(first + 1)))
    end associate
  end function

  type(lacuna_array) function fields_float64(values, rows_first) result(array)
    real(c_double), pointer, intent(in) :: values(:, :)
    logical, intent(in), optional :: rows_first
    integer(c_int64_t) :: strides(2)
    array = lacuna_array(scalar=lacuna_float64, channels=1)
    if (.not. associated(values)) return
    strides = 0
    if (size(values, kind=c_int64_t) > 0) then
      associate (i => lbound(values, 1), j => lbound(values, 2))
        array%values = c_loc(values(i, j))
        if (size(values, 1) > 1) strides(1) = stride_to(array, c_loc(values(i + 1, j)))
        if (size(values, 2) > 1) strides(2) = stride_to(array, c_loc(values(i, j + 1)))
      end associate
    end if
    call set_axes(array, shape(values, c_int64_t), strides, rows_first)
  end function

  ! In values, from an array's first one.
  integer(c_int64_t) function stride_to(array, next)
    type(lacuna_array), intent(in) :: array
    type(c_ptr), intent(in) :: next
    stride_to = (transfer(next, 0_c_intptr_t) - transfer(array%values, 0_c_intptr_t))/ &
                merge(8, 4, array%scalar == lacuna_float64)
  end function

  subroutine set_axes(array, extents, strides, rows_first)
    type(lacuna_array), intent(inout) :: array
    integer(c_int64_t), intent(in) :: extents(2), strides(2)
    logical, intent(in), optional :: rows_first
    integer :: row_axis
    row_axis = merge(1, 2, flag_or(rows_first, .false.))
    array%rows = extents(row_axis)
    array%row_stride = strides(row_axis)
    array%channels = int(extents(3 - row_axis), c_int32_t)
    array%channel_stride = strides(3 - row_axis)
  end subroutine

  logical function flag_or(flag, otherwise)
    logical, intent(in), optional :: flag
    logical, intent(in) :: otherwise
    flag_or = otherwise
    if (present(flag)) flag_or = flag
  end function

  real(c_double) function number_or(number, otherwise)
    real(c_double), intent(in), optional :: number
    real(c_double), intent(in) :: otherwise
    number_or = otherwise
    if (present(number)) number_or = number
  end function

  ! One size serves all axes. Any other count but three gives sizes that are refused.
  function per_axis(sizes)
    integer, intent(in) :: sizes(:)
    integer(c_int32_t) :: per_axis(3)
    per_axis = 0
    if (size(sizes) == 1) per_axis = sizes(1)
    if (size(sizes) == 3) per_axis = sizes
  end function

  integer function lacuna_save_checkpoint(model, path) result(status)
    type(lacuna_model), intent(in) :: model
    character(*), intent(in) :: path
    status = c_save_checkpoint(model%handle, trim(path)//c_null_char)
  end function

  integer function lacuna_save_onnx(model, path) result(status)
    type(lacuna_model), intent(in) :: model
    character(*), intent(in) :: path
    status = c_save_onnx(model%handle, trim(path)//c_null_char)
  end function

  ! A stream is an integer, as CUDA Fortran and OpenACC give it.
  integer function lacuna_set_stream(model, stream) result(status)
    type(lacuna_model), intent(in) :: model
    integer(c_intptr_t), intent(in) :: stream
    status = c_set_stream(model%handle, transfer(stream, c_null_ptr))
  end function

  ! `cells_of` is 0 for an output with rows of its own.
  integer function lacuna_describe_output(model, output, channels, cells_of) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output
    integer, intent(out), optional :: channels, cells_of
    integer(c_int32_t) :: its_channels
    integer(c_int) :: owner
    status = c_describe_output(model%handle, output - 1, its_channels, owner)
    if (status /= lacuna_ok) return
    if (present(channels)) channels = its_channels
    if (present(cells_of)) cells_of = owner + 1
  end function

  integer function lacuna_infer(model, inputs, outputs) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: inputs(:)
    type(lacuna_array), intent(in), optional, target :: outputs(:)
    if (present(outputs)) then
      status = c_infer(model%handle, size(inputs), inputs, size(outputs), outputs)
    else
      status = c_infer(model%handle, size(inputs), inputs, 0)
    end if
  end function

  integer function lacuna_calibrate(model, inputs) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: inputs(:)
    status = c_calibrate(model%handle, size(inputs), inputs)
  end function

  integer function lacuna_describe_points(model, columns, classes) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(out) :: columns, classes
    status = c_describe_points(model%handle, columns, classes)
  end function

  integer function lacuna_point_column(model, column, name) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: column
    character(:), allocatable, intent(out) :: name
    type(c_ptr) :: text
    status = c_point_column(model%handle, column - 1, text)
    name = ''
    if (status == lacuna_ok) name = string_at(text)
  end function

  integer function lacuna_describe_class(model, index, id, name) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: index
    integer, intent(out) :: id
    character(:), allocatable, intent(out) :: name
    type(c_ptr) :: text
    status = c_describe_class(model%handle, index - 1, id, text)
    name = ''
    if (status == lacuna_ok) name = string_at(text)
  end function

  integer function lacuna_classify_points(model, points, classes) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: points
    integer(c_int32_t), intent(inout) :: classes(:)
    status = c_classify_points(model%handle, points, size(classes, kind=c_int64_t), classes)
  end function

  integer function lacuna_calibrate_points(model, points) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: points
    status = c_calibrate_points(model%handle, points)
  end function

  integer function lacuna_use_sgd(model, learning_rate, momentum, weight_decay, &
      max_gradient_norm) result(status)
    type(lacuna_model), intent(in) :: model
    real(c_double), intent(in) :: learning_rate
    real(c_double), intent(in), optional :: momentum, weight_decay, max_gradient_norm
    status = c_use_sgd(model%handle, learning_rate, number_or(momentum, 0d0), &
        number_or(weight_decay, 0d0), number_or(max_gradient_norm, 0d0))
  end function

  integer function lacuna_use_adamw(model, learning_rate, beta1, beta2, epsilon, weight_decay, &
      max_gradient_norm) result(status)
    type(lacuna_model), intent(in) :: model
    real(c_double), intent(in) :: learning_rate
    real(c_double), intent(in), optional :: beta1, beta2, epsilon, weight_decay, max_gradient_norm
    status = c_use_adamw(model%handle, learning_rate, number_or(beta1, 0.9d0), &
                         number_or(beta2, 0.999d0), number_or(epsilon, 1d-8), &
                         number_or(weight_decay, 0d0), number_or(max_gradient_norm, 0d0))
  end function

  integer function lacuna_set_learning_rate(model, learning_rate) result(status)
    type(lacuna_model), intent(in) :: model
    real(c_double), intent(in) :: learning_rate
    status = c_set_learning_rate(model%handle, learning_rate)
  end function

  integer function lacuna_step_count(model, steps) result(status)
    type(lacuna_model), intent(in) :: model
    integer(c_int64_t), intent(out) :: steps
    status = c_step_count(model%handle, steps)
  end function

  integer function lacuna_set_loss(model, output, loss, weight) result(status)
    type(lacuna_model), intent(in) :: model
    integer, intent(in) :: output, loss
    real(c_double), intent(in), optional :: weight
    status = c_set_loss(model%handle, output - 1, loss, number_or(weight, 1d0))
  end function

  integer function lacuna_train_step(model, inputs, targets, loss) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: inputs(:), targets(:)
    real(c_double), intent(out), optional :: loss
    status = c_train_step(model%handle, size(inputs), inputs, size(targets), targets, loss)
  end function

  integer function lacuna_vjp(model, inputs, upstream, gradients) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: inputs(:), upstream(:)
    type(lacuna_array), intent(in), target :: gradients(:)
    status = c_vjp(model%handle, size(inputs), inputs, size(upstream), upstream, &
                   size(gradients), gradients)
  end function

  integer function lacuna_backward(model, inputs, upstream, gradients) result(status)
    type(lacuna_model), intent(in) :: model
    type(lacuna_array), intent(in) :: inputs(:), upstream(:)
    type(lacuna_array), intent(in), optional, target :: gradients(:)
    if (present(gradients)) then
      status = c_backward(model%handle, size(inputs), inputs, size(upstream), upstream, &
                          size(gradients), gradients)
    else
      status = c_backward(model%handle, size(inputs), inputs, size(upstream), upstream, 0)
    end if
  end function

  integer function lacuna_optimizer_step(model) result(status)
    type(lacuna_model), intent(in) :: model
    status = c_optimizer_step(model%handle)
  end function

  integer function lacuna_new_builder(builder) result(status)
    type(lacuna_builder), intent(out) :: builder
    status = c_new_builder(builder%handle)
  end function

  subroutine lacuna_free_builder(builder)
    type(lacuna_builder), intent(inout) :: builder
    call c_free_builder(builder%handle)
    builder%handle = c_null_ptr
  end subroutine

  integer function lacuna_add_input(builder, channels, y, cells_of) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: channels
    integer, intent(out) :: y
    integer, intent(in), optional :: cells_of
    integer(c_int) :: owner
    owner = -1
    if (present(cells_of)) owner = cells_of
    status = c_add_input(builder%handle, channels, owner, y)
  end function

  ! `kernel`, `stride` and `factor` have one entry, or one for each axis.
  integer function lacuna_add_convolution(builder, x, channels, kernel, y, stride, &
      has_bias) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, channels, kernel(:)
    integer, intent(out) :: y
    integer, intent(in), optional :: stride(:)
    logical, intent(in), optional :: has_bias
    integer(c_int32_t) :: steps(3)
    steps = 1
    if (present(stride)) steps = per_axis(stride)
    status = c_add_convolution(builder%handle, x, channels, per_axis(kernel), steps, &
                               merge(1, 0, flag_or(has_bias, .true.)), y)
  end function

  integer function lacuna_add_transposed_convolution(builder, x, onto, channels, kernel, y, &
      has_bias) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, onto, channels, kernel(:)
    integer, intent(out) :: y
    logical, intent(in), optional :: has_bias
    status = c_add_transposed_convolution(builder%handle, x, onto, channels, per_axis(kernel), &
                                          merge(1, 0, flag_or(has_bias, .true.)), y)
  end function

  integer function lacuna_add_activation(builder, x, activation, y) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, activation
    integer, intent(out) :: y
    status = c_add_activation(builder%handle, x, activation, y)
  end function

  integer function lacuna_add_norm(builder, x, norm, y) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, norm
    integer, intent(out) :: y
    status = c_add_norm(builder%handle, x, norm, y)
  end function

  integer function lacuna_add_pooling(builder, x, pooling, factor, y) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, pooling, factor(:)
    integer, intent(out) :: y
    status = c_add_pooling(builder%handle, x, pooling, per_axis(factor), y)
  end function

  integer function lacuna_add_upsampling(builder, x, onto, interpolation, y) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x, onto, interpolation
    integer, intent(out) :: y
    status = c_add_upsampling(builder%handle, x, onto, interpolation, y)
  end function

  integer function lacuna_add_combination(builder, a, b, combination, y) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: a, b, combination
    integer, intent(out) :: y
    status = c_add_combination(builder%handle, a, b, combination, y)
  end function

  integer function lacuna_add_output(builder, x) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: x
    status = c_add_output(builder%handle, x)
  end function

  integer function lacuna_build_model(builder, scalar, seed, model) result(status)
    type(lacuna_builder), intent(in) :: builder
    integer, intent(in) :: scalar, seed
    type(lacuna_model), intent(out) :: model
    status = c_build_model(builder%handle, scalar, int(seed, c_int64_t), model%handle)
  end function

end module
