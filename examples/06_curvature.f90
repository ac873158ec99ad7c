! Measures a sphere's curvature from Fortran, with the network that 04_level_set saved.
program curvature_of_a_sphere
  use, intrinsic :: iso_fortran_env, only: error_unit
  use lacuna
  implicit none
  integer, parameter :: box = 28
  real, parameter :: radius = 9, centre(3) = [14.2, 13.9, 14.1]
  integer, allocatable :: cells(:, :), output_cells(:, :)
  real, allocatable :: input(:, :), curvature(:, :)
  logical, allocatable :: is_cut(:)
  character(4096) :: path
  type(lacuna_model) :: model
  integer :: rows, x, y, z
  real :: mean

  if (command_argument_count() /= 1) error stop 'usage: 06_curvature CHECKPOINT'
  call get_command_argument(1, path)
  allocate (cells(4, box**3), input(1, box**3))
  rows = 0
  do x = 0, box - 1
    do y = 0, box - 1
      do z = 0, box - 1
        if (abs(distance([x, y, z] + 0.5)) >= 4.2) cycle
        rows = rows + 1
        cells(:, rows) = [0, x, y, z]
        input(1, rows) = volume_fraction([x, y, z]) - 0.5
      end do
    end do
  end do

  call check(lacuna_start_kokkos(-1))
  call check(lacuna_load_model(path, lacuna_float32, model))
  call check(lacuna_set_cells(model, cells(:, :rows), extents=[box, box, box]))
  call check(lacuna_run(model, input(:, :rows)))
  call check(lacuna_read_output(model, 1, curvature))
  call check(lacuna_read_output_cells(model, 1, output_cells))
  call lacuna_free_model(model)
  call check(lacuna_stop_kokkos())

  if (any(output_cells /= cells(:, :rows))) error stop 'this network does not end on its input cells'
  is_cut = abs(input(1, :rows)) < 0.45
  mean = sum(curvature(1, :), is_cut)/count(is_cut)
  print '(a, f6.4, a, f6.4)', 'mean curvature ', mean, ', exact ', 2/radius
  if (.not. abs(mean*radius/2 - 1) < 0.1) error stop
  deallocate (cells, output_cells, input, curvature, is_cut)

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status == lacuna_ok) return
    write (error_unit, '(a)') lacuna_last_error()
    error stop
  end subroutine

  real function distance(point)
    real, intent(in) :: point(3)
    distance = norm2(point - centre) - radius
  end function

  ! From 64 parts of the cell, which each see a flat interface.
  real function volume_fraction(cell)
    integer, intent(in) :: cell(3)
    integer :: part
    real :: d
    volume_fraction = 0
    do part = 0, 63
      d = distance(cell + ([part/16, mod(part/4, 4), mod(part, 4)] + 0.5)/4)
      volume_fraction = volume_fraction + min(max(0.5 - 4*d, 0.0), 1.0)/64
    end do
  end function

end program
