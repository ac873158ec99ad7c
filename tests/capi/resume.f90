! usage: test_fortran_resume FROM TO LAST_STEP
! Trains the network in FROM until that step, on slabs of one grid. It saves it as TO, and its losses
! as TO.losses. training_test.cpp has the same run in C++.
program resume
  use, intrinsic :: iso_c_binding
  use lacuna
  use mpi
  implicit none

  integer, parameter :: box = 12
  type(lacuna_model) :: model
  character(4096) :: from, to, last_text
  integer, allocatable :: cells(:, :)
  ! A column each for the level set, the three velocities and the two targets.
  real(c_double), allocatable, target :: fields(:, :)
  real(c_double) :: loss
  integer(c_int64_t) :: done
  integer :: error, level, rank, ranks, device, last, step, rows, unit, i, c, cell(3)

  call get_command_argument(1, from)
  call get_command_argument(2, to)
  call get_command_argument(3, last_text)
  read (last_text, *) last
  call mpi_init_thread(mpi_thread_funneled, level, error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call check(lacuna_choose_device(mpi_comm_world, device))
  call check(lacuna_start_kokkos(device))

  call check(lacuna_load_model(from, lacuna_float64, model))
  if (lacuna_set_communicator(model, 12345) /= lacuna_invalid_argument) error stop 'no communicator'
  call check(lacuna_set_communicator(model, mpi_comm_world))
  call check(lacuna_step_count(model, done))
  if (done == 0) then
    call check(lacuna_use_adamw(model, 1d-2, weight_decay=1d-1, max_gradient_norm=5d-1))
    call check(lacuna_set_loss(model, 1, lacuna_mean_squared_error, 3d0))
  end if

  if (rank == 0) open (newunit=unit, file=trim(to)//'.losses', status='replace')
  allocate (cells(4, box**3), fields(box**3, 6))
  do step = int(done) + 1, last
    ! The cells move at every other step.
    rows = 0
    do i = 0, box**3 - 1
      cell = mod(i/[box**2, box, 1], box)
      if (cell(1)*ranks/box /= rank .or. mod(sum(cell*[1, 2, 3]) + step/2, 5) > 2) cycle
      rows = rows + 1
      cells(:, rows) = [0, cell]
      fields(rows, :) = [(sin(0.1d0*c*cell(1) + 0.3d0*cell(2) - 0.2d0*cell(3) + step), c=1, 6)]
    end do
    call check(lacuna_set_cells(model, cells(:, :rows), extents=[box, box, box], &
                                boundaries=[lacuna_periodic, lacuna_bounded, lacuna_bounded]))
    ! A mistake on one rank fails on all, and takes no step.
    if (train(merge(rows - 1, rows, rank == 1)) /= lacuna_invalid_argument) error stop 'short target'
    if (index(lacuna_last_error(), 'for target 0') == 0) error stop 'wrong cause'
    call check(train(rows))
    if (rank == 0) write (unit, '(es26.17e3)') loss
  end do
  if (rank == 0) close (unit)

  call check(lacuna_save_checkpoint(model, to))
  call lacuna_free_model(model)
  call check(lacuna_stop_kokkos())
  call mpi_finalize(error)
  deallocate (cells, fields)

contains

  integer function train(target_rows)
    integer, intent(in) :: target_rows
    train = lacuna_train_step(model, [lacuna_array_of(fields(:rows, 1)), &
                                      lacuna_array_of(fields(:rows, 2:4), rows_first=.true.)], &
                              [lacuna_array_of(fields(:target_rows, 5:6), rows_first=.true.)], loss)
  end function

  subroutine check(status)
    integer, intent(in) :: status
    if (status == lacuna_ok) return
    print *, lacuna_last_error()
    error stop
  end subroutine

end program
