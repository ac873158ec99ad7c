! Runs the file "net" on space_time_inputs(20), and writes all that it learns to "numbers".
! With an argument, it labels the points of "scan.bin" by "model.onnx" instead.
program caller
  use, intrinsic :: iso_c_binding
  use lacuna
  implicit none

  integer, parameter :: rows = 20
  type(lacuna_model) :: model
  integer(c_int32_t) :: cells(5, rows)
  integer(c_int32_t), allocatable :: found(:, :)
  real(c_double), allocatable :: values(:, :)
  integer :: i, unit, count, channels, columns, cells_of

  call check(lacuna_start_kokkos(-1))
  if (command_argument_count() > 0) then
    call classify()
    call check(lacuna_stop_kokkos())
    stop
  end if
  open (newunit=unit, file='numbers')
  call check(lacuna_load_model('net', lacuna_float64, model))
  call check(lacuna_input_count(model, count))
  write (unit, *) count
  do i = 1, count
    call check(lacuna_describe_input(model, i, channels, columns, cells_of))
    write (unit, *) channels, columns, cells_of
  end do

  do i = 1, rows
    cells(:, i) = [0, mod(11*(i - 1)/[1, 4, 16, 64], 4)]
  end do
  if (lacuna_set_cells(model, cells, extents=[4, 4, 4]) /= lacuna_invalid_argument) then
    error stop 'three extents passed for four'
  end if
  if (lacuna_set_cells(model, cells*spread([1, 1, 9, 1, 1], 2, rows)) /= lacuna_invalid_argument) then
    error stop 'cells outside the grid of the model passed'
  end if
  call check(lacuna_set_cells(model, cells))
  call check(lacuna_set_input_cells(model, 1, cells, extents=[4, 4, 4, 4], &
                                    boundaries=[(lacuna_bounded, i=1, 3), lacuna_periodic]))
  call check(lacuna_set_input_features(model, 1, eighths(1, 0)))
  call check(lacuna_set_input_features(model, 2, real(eighths(1, 3), c_float)))
  call check(lacuna_set_input_features(model, 3, eighths(2, 5)))
  call check(lacuna_run_inputs(model))

  call check(lacuna_output_count(model, count))
  do i = 1, count
    call check(lacuna_read_output(model, i, values))
    call check(lacuna_read_output_cells(model, i, found))
    write (unit, '(es26.17e3)') values
    write (unit, *) found
  end do
  close (unit)
  call lacuna_free_model(model)
  call check(lacuna_stop_kokkos())
  deallocate (values, found)

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status == lacuna_ok) return
    print *, lacuna_last_error()
    error stop
  end subroutine

  subroutine classify()
    real(c_float), allocatable, target :: points(:, :)
    integer(c_int32_t), allocatable :: classes(:)
    character(:), allocatable :: column, name
    integer :: bytes, id
    call check(lacuna_load_model('model.onnx', lacuna_float32, model))
    call check(lacuna_describe_points(model, columns, count))
    call check(lacuna_point_column(model, columns, column))
    call check(lacuna_describe_class(model, count, id, name))
    print '(2(i0, 1x), a, 1x, i0, 3a)', columns, count, column, id, ' [', name, ']'
    open (newunit=unit, file='scan.bin', access='stream')
    inquire (unit=unit, size=bytes)
    allocate (points(columns, bytes/4/columns), classes(bytes/4/columns))
    read (unit) points
    close (unit)
    call check(lacuna_calibrate_points(model, lacuna_array_of(points)))
    call check(lacuna_classify_points(model, lacuna_array_of(points), classes))
    open (newunit=unit, file='classes', access='stream')
    write (unit) classes
    close (unit)
    call lacuna_free_model(model)
  end subroutine

  function eighths(width, seed)
    integer, intent(in) :: width, seed
    real(c_double) :: eighths(width, rows/width)
    integer :: j
    eighths = reshape([(mod(7*j + seed, 17)/8.0_c_double - 1, j=0, rows - 1)], shape(eighths))
  end function

end program
