! lacuna.h for Fortran 2008, which has the contracts. Each function returns a status. Arrays have
! their axes reversed: cells(4, rows) and features(channels, rows). Inputs and outputs are numbered
! from 1, and batch indices and positions from 0. The texts of errors count everything from 0.
module lacuna
  use, intrinsic :: iso_c_binding
  implicit none
  private

  integer, parameter, public :: lacuna_ok = 0, lacuna_invalid_argument = 1, lacuna_file_error = 2, &
                                lacuna_out_of_memory = 3, lacuna_other_error = 4
  integer, parameter, public :: lacuna_float64 = 0, lacuna_float32 = 1, lacuna_float16 = 2, &
                                lacuna_bfloat16 = 3
  integer, parameter, public :: lacuna_int8 = 1, lacuna_int8_weights = 2, &
                                lacuna_pointwise_spconv = 4, lacuna_pointwise_as_shaped = 8
  integer, parameter, public :: lacuna_unbounded = 0, lacuna_bounded = 1, lacuna_periodic = 2

  type, public :: lacuna_model
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  public :: lacuna_last_error, lacuna_start_kokkos, lacuna_stop_kokkos, lacuna_choose_device, &
            lacuna_load_model, lacuna_free_model, lacuna_set_communicator, lacuna_set_cells, &
            lacuna_run, lacuna_output_count, lacuna_output_shape, lacuna_read_output, &
            lacuna_read_output_cells, lacuna_input_count, lacuna_describe_input, &
            lacuna_set_input_cells, lacuna_set_input_features, lacuna_run_inputs, &
            lacuna_output_columns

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
  end interface

contains

  function lacuna_last_error() result(text)
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    call c_f_pointer(c_last_error(), letters, [c_length(c_last_error())])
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

end module
