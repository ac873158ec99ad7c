! The pressure solve of a free-surface flow, with a learned preconditioner and with classical ones.
! The network is trained on small random tanks, or loaded, and then solves a large tank that it has
! not seen. docs/pressure_solve.md explains the method and the options.
!
!     mpirun -n 2 11_pressure size=96 network=pressure.h5
program pressure_example
  use, intrinsic :: iso_fortran_env, only: error_unit, output_unit, real64
  use mpi
  use pressure_interface
  use projection
  use tanks
  implicit none

  real(real64), parameter :: tolerance = 1d-8, time_step = 0.1d0
  integer :: height = 48, time_steps = 3, training_steps = 200
  character(:), allocatable :: methods, network, output
  integer :: rank, ranks, level, error, step
  logical :: is_saved

  call mpi_init_thread(mpi_thread_funneled, level, error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call read_options()
  call pressure_start(mpi_comm_world)

  is_saved = .false.
  if (network /= '') inquire (file=network, exist=is_saved)
  call mpi_bcast(is_saved, 1, mpi_logical, 0, mpi_comm_world, error)
  if (is_saved) then
    call pressure_load_network(network // c_null_char)
    if (rank == 0) print '(2a)', 'Loaded the network from ', network
  else if (training_steps > 0) then
    call train()
    if (network /= '') call pressure_save_network(network // c_null_char)
  end if

  do step = 1, time_steps
    call project(step)
  end do
  if (output /= '' .and. time_steps > 0) call pressure_write_plot(output // '.svg' // c_null_char)
  if (rank == 0 .and. time_steps > 0) print '(/, a, es8.1)', 'Every residual is within', tolerance
  call pressure_stop()
  call mpi_finalize(error)

contains

  subroutine train()
    type(slab) :: s
    real(real64) :: start, factor, factors
    real(real64), allocatable :: source(:)
    integer :: i, row, count
    start = mpi_wtime()
    call pressure_start_training(training_steps)
    factors = 0
    count = 0
    do i = 1, training_steps
      s = cut_slab(random_tank(i))
      source = [(noise(s%cells(2, row) + 64 * i, s%cells(3, row), s%cells(4, row)) - 0.5d0, &
                 row = 1, size(s%cells, 2))]
      call pressure_set_problem(s%extents, size(source), s%cells, s%faces_to_air, source)
      call pressure_train(factor)
      factors = factors + factor
      count = count + 1
      if (mod(i, 25) /= 0 .and. i /= training_steps) cycle
      if (rank == 0) print '(a, i5, a, f6.3, a)', 'Training step', i, ': a cycle leaves', &
        factors / count, ' of the error'
      factors = 0
      count = 0
    end do
    if (rank == 0) print '(a, f8.2, a)', 'Training took', mpi_wtime() - start, ' s'
  end subroutine

  ! One time step, which each method solves afresh.
  subroutine project(step)
    integer, intent(in) :: step
    type(slab) :: s
    real(real64), allocatable :: source(:), pressure(:)
    real(real64) :: set_up_seconds, seconds, first_seconds, residual
    character(:), allocatable :: rest, method
    character(16) :: number
    integer :: cells, iterations

    s = cut_slab(sloshing_tank(height, step * time_step))
    source = inflow(s, step * time_step)
    allocate (pressure, mold=source)
    call pressure_set_problem(s%extents, size(source), s%cells, s%faces_to_air, source)
    call mpi_allreduce(size(source), cells, 1, mpi_integer, mpi_sum, mpi_comm_world, error)
    if (rank == 0) print '(/, a, i0, a, i0, a, /, a)', 'Time step ', step, ': ', cells, &
      ' water cells', 'method     iterations  set-up, ms   total, ms   ratio  true residual'

    rest = methods // ','
    first_seconds = -1
    do while (rest /= '')
      method = rest(:index(rest, ',') - 1)
      rest = rest(len(method) + 2:)
      ! The solvers' own residuals drift a little from the true one.
      call pressure_solve(method // c_null_char, 0.99d0 * tolerance, pressure, iterations, &
                          set_up_seconds, seconds)
      residual = remaining_divergence(s, source, pressure)
      if (first_seconds < 0) first_seconds = seconds
      if (rank == 0) print '(a, t12, i10, 2f12.2, f8.2, es15.2)', method, iterations, &
        1000 * set_up_seconds, 1000 * seconds, seconds / first_seconds, residual
      flush (output_unit)
      if (.not. residual <= tolerance) call fail('the method ' // method // ' did not converge')
    end do
    write (number, '(i0.3)') step
    if (output /= '') &
      call pressure_write_fields(output // '_' // trim(number) // '.vtkhdf' // c_null_char)
  end subroutine

  subroutine read_options()
    character(4096) :: argument
    character(:), allocatable :: name, value
    integer :: i
    methods = 'learned,jacobi'
    network = ''
    output = 'pressure'
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      name = argument(:index(argument, '='))
      value = trim(argument(len(name) + 1:))
      select case (name)
      case ('size=')
        height = number_from(argument, 4, 512)
      case ('steps=')
        time_steps = number_from(argument, 0, 1000000)
      case ('training=')
        training_steps = number_from(argument, 0, 1000000)
      case ('methods=')
        methods = value
      case ('network=')
        network = value
      case ('output=')
        output = value
      case default
        call fail("got '" // trim(argument) // "', expected one of size=N steps=N training=N " // &
                  'methods=A,B network=FILE output=PREFIX')
      end select
    end do
    if (ranks > 2 * height) call fail('got more ranks than the tank has planes of cells')
  end subroutine

  integer function number_from(argument, least, most) result(number)
    character(*), intent(in) :: argument
    integer, intent(in) :: least, most
    character(64) :: range
    integer :: status
    number = least - 1
    read (argument(index(argument, '=') + 1:), *, iostat=status) number
    if (status == 0 .and. number >= least .and. number <= most) return
    write (range, '(i0, a, i0)') least, ' to ', most
    call fail("got '" // trim(argument) // "', expected a whole number from " // trim(range))
  end function

  ! All ranks call this together.
  subroutine fail(message)
    character(*), intent(in) :: message
    if (rank == 0) write (error_unit, '(2a)') '11_pressure: ', message
    flush (error_unit)
    call mpi_barrier(mpi_comm_world, error)
    call mpi_abort(mpi_comm_world, 1, error)
  end subroutine
end program
