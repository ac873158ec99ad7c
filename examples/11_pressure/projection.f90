! The flow solver's side of a pressure projection, on a staggered grid. Each rank has a slab of the
! tank along the first axis. Lengths are in cells.
module projection
  use, intrinsic :: iso_fortran_env, only: int8, real64
  use mpi
  use tanks
  implicit none
  private
  public :: slab, cut_slab, inflow, remaining_divergence

  integer, parameter :: faces(3, 6) = reshape([-1, 0, 0, 1, 0, 0, 0, -1, 0, 0, 1, 0, 0, 0, -1, &
                                               0, 0, 1], [3, 6])

  type slab
    integer :: extents(3), first, last
    ! Indexed (k, j, i), with a layer of cells around the slab.
    integer(int8), allocatable :: material(:, :, :)
    ! The water cells as (0, i, j, k), and how many faces of each touch air.
    integer, allocatable :: cells(:, :)
    real(real64), allocatable :: faces_to_air(:)
  end type

contains

  type(slab) function cut_slab(t) result(s)
    type(tank), intent(in) :: t
    integer :: rank, ranks, error, i, j, k, face, row
    call mpi_comm_rank(mpi_comm_world, rank, error)
    call mpi_comm_size(mpi_comm_world, ranks, error)
    s%extents = t%extents
    s%first = t%extents(1) * rank / ranks
    s%last = t%extents(1) * (rank + 1) / ranks - 1
    allocate (s%material(-1:t%extents(3), -1:t%extents(2), s%first - 1:s%last + 1))
    do i = s%first - 1, s%last + 1
      do j = -1, t%extents(2)
        do k = -1, t%extents(3)
          s%material(k, j, i) = material_at(t, [i, j, k])
        end do
      end do
    end do

    row = count(s%material(:, :, s%first:s%last) == water)
    allocate (s%cells(4, row), s%faces_to_air(row))
    row = 0
    do i = s%first, s%last
      do j = 0, t%extents(2) - 1
        do k = 0, t%extents(3) - 1
          if (s%material(k, j, i) /= water) cycle
          row = row + 1
          s%cells(:, row) = [0, i, j, k]
          s%faces_to_air(row) = count([(beyond(s, [i, j, k], face) == air, face = 1, 6)])
        end do
      end do
    end do
  end function

  pure integer(int8) function beyond(s, cell, face)
    type(slab), intent(in) :: s
    integer, intent(in) :: cell(3), face
    integer :: other(3)
    other = cell + faces(:, face)
    beyond = s%material(other(3), other(2), other(1))
  end function

  ! The velocity out of a cell through a face, before the projection. It stands in for advection and
  ! forces, with a step of gravity, a few large eddies and some turbulence.
  pure real(real64) function outward_velocity(s, cell, face, time) result(velocity)
    type(slab), intent(in) :: s
    integer, intent(in) :: cell(3), face
    real(real64), intent(in) :: time
    real(real64) :: x(3)
    integer :: axis, above(3)
    axis = (face + 1) / 2
    above = cell + max(faces(:, face), 0)  ! the same for both cells at the face
    x = (cell + 0.5d0 + 0.5d0 * faces(:, face)) / s%extents(3)
    velocity = sin(5 * x(axis) + time) * cos(7 * x(mod(axis, 3) + 1)) &
               + 0.2d0 * (noise(above(1), above(2), 3 * above(3) + axis) - 0.5d0)
    if (axis == 3) velocity = velocity - 1
    velocity = velocity * faces(axis, face)
  end function

  ! The net flow into each water cell, which is the source of the pressure equation.
  function inflow(s, time)
    type(slab), intent(in) :: s
    real(real64), intent(in) :: time
    real(real64), allocatable :: inflow(:)
    integer :: row, face
    allocate (inflow(size(s%cells, 2)), source=0d0)
    do row = 1, size(inflow)
      do face = 1, 6
        if (beyond(s, s%cells(2:4, row), face) == solid) cycle
        inflow(row) = inflow(row) - outward_velocity(s, s%cells(2:4, row), face, time)
      end do
    end do
  end function

  ! The share of the divergence that is left once the pressure has pushed on each open face. That is
  ! the true relative residual, found without any of the solvers' code.
  real(real64) function remaining_divergence(s, source, pressure) result(share)
    type(slab), intent(in) :: s
    real(real64), intent(in) :: source(:), pressure(:)
    real(real64), allocatable :: p(:, :, :)
    real(real64) :: squares(2), left
    integer :: row, face, other(3), error
    allocate (p(-1:s%extents(3), -1:s%extents(2), s%first - 1:s%last + 1), source=0d0)
    do row = 1, size(pressure)
      p(s%cells(4, row), s%cells(3, row), s%cells(2, row)) = pressure(row)
    end do
    call shift_plane(p(:, :, s%last), p(:, :, s%first - 1), 1)
    call shift_plane(p(:, :, s%first), p(:, :, s%last + 1), -1)

    squares = 0
    do row = 1, size(pressure)
      left = source(row)
      do face = 1, 6
        if (beyond(s, s%cells(2:4, row), face) == solid) cycle
        other = s%cells(2:4, row) + faces(:, face)
        left = left - (pressure(row) - p(other(3), other(2), other(1)))
      end do
      squares = squares + [left, source(row)]**2
    end do
    call mpi_allreduce(mpi_in_place, squares, 2, mpi_double_precision, mpi_sum, mpi_comm_world, &
                       error)
    share = sqrt(squares(1) / squares(2))
  end function

  ! Sends a plane to the rank `step` further on, and receives one from the other side.
  subroutine shift_plane(sent, received, step)
    real(real64), contiguous, intent(in) :: sent(:, :)
    real(real64), contiguous, intent(inout) :: received(:, :)
    integer, intent(in) :: step
    integer :: rank, ranks, peers(2), error
    call mpi_comm_rank(mpi_comm_world, rank, error)
    call mpi_comm_size(mpi_comm_world, ranks, error)
    peers = [rank + step, rank - step]
    where (peers < 0 .or. peers >= ranks) peers = mpi_proc_null
    call mpi_sendrecv(sent, size(sent), mpi_double_precision, peers(1), 0, &
                      received, size(received), mpi_double_precision, peers(2), 0, &
                      mpi_comm_world, mpi_status_ignore, error)
  end subroutine
end module
