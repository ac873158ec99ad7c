! Tanks of water with a free surface and solid obstacles. The surface follows a formula, where a
! flow solver would carry a level set or particles. Positions are fractions of the tank's height.
module tanks
  use, intrinsic :: iso_fortran_env, only: int8, int64, real64
  implicit none
  private
  public :: tank, sloshing_tank, random_tank, material_at, noise, water, air, solid

  integer(int8), parameter :: water = 0, air = 1, solid = 2
  real(real64), parameter :: pi = acos(-1d0)

  ! An ellipsoid or a box. A large radius on one axis makes a cylinder or a wall.
  type body
    integer(int8) :: material
    logical :: is_box
    real(real64) :: centre(3), radii(3)
  end type

  type tank
    integer :: extents(3)  ! in cells; the third axis points up
    real(real64) :: depth, amplitude, wavenumbers(2), phase
    type(body), allocatable :: bodies(:)  ! a later one covers an earlier one
  end type

contains

  ! The tank that is solved, of 2 n by n by n cells. A wave runs over a weir and between pillars,
  ! while a drop falls, a bubble rises and a ball moves along the floor.
  type(tank) function sloshing_tank(n, time) result(t)
    integer, intent(in) :: n
    real(real64), intent(in) :: time
    real(real64) :: age
    integer :: i
    t%extents = [2 * n, n, n]
    t%depth = 0.56d0
    t%amplitude = 0.16d0
    t%wavenumbers = [1.5d0 * pi, pi]
    t%phase = 2 * pi * time
    allocate (t%bodies(8))
    age = modulo(time, 1d0)
    t%bodies(1) = body(water, .false., [0.45d0, 0.4d0, 0.88d0 - 0.5d0 * age**2], 0.1d0)
    t%bodies(2) = body(air, .false., [1.75d0, 0.6d0, 0.15d0 + 0.4d0 * age], 0.08d0)
    t%bodies(3) = body(solid, .false., [0.4d0 + 0.2d0 * sin(t%phase), 0.6d0, 0.2d0], 0.14d0)
    t%bodies(4) = body(solid, .true., [0.85d0, 0.5d0, 0d0], [0.03d0, 1d0, 0.3d0])
    do i = 1, 4
      t%bodies(4 + i) = body(solid, .false., [1.2d0 + 0.25d0 * mod(i, 2), 0.2d0 * i, 0.5d0], &
                             [0.07d0, 0.07d0, 100d0])
    end do
  end function

  ! A small tank to train on, of 24 to 48 cells a side, with random waves and bodies.
  type(tank) function random_tank(seed) result(t)
    integer, intent(in) :: seed
    real(real64) :: u(8)
    integer :: i, j
    u = [(noise(seed, 0, j), j = 1, 8)]
    t%extents = 24 + int(25 * u(1:3))
    t%depth = 0.3d0 + 0.5d0 * u(4)
    t%amplitude = 0.2d0 * u(5)
    t%wavenumbers = 8 * u(6:7)
    t%phase = 2 * pi * u(8)
    allocate (t%bodies(6))
    do i = 1, size(t%bodies)
      u = [(noise(seed, i, j), j = 1, 8)]
      t%bodies(i) = body(merge(solid, merge(water, air, u(7) < 0.6d0), i > 2), u(8) < 0.5d0, &
                         u(1:3) * t%extents / t%extents(3), 0.02d0 + 0.4d0 * u(4:6)**2)
    end do
  end function

  ! What fills a cell. There is air above the tank, and solid beyond its other sides.
  pure integer(int8) function material_at(t, cell) result(material)
    type(tank), intent(in) :: t
    integer, intent(in) :: cell(3)
    real(real64) :: x(3), offset(3)
    integer :: i
    material = solid
    if (any(cell < 0) .or. any(cell(1:2) >= t%extents(1:2))) return
    material = air
    if (cell(3) >= t%extents(3)) return
    x = (cell + 0.5d0) / t%extents(3)
    if (x(3) < t%depth + t%amplitude * cos(t%wavenumbers(1) * x(1) - t%phase) &
        * (0.75d0 + 0.25d0 * cos(t%wavenumbers(2) * x(2)))) material = water
    do i = 1, size(t%bodies)
      if (any(abs(x - t%bodies(i)%centre) >= t%bodies(i)%radii)) cycle
      offset = (x - t%bodies(i)%centre) / t%bodies(i)%radii
      if (t%bodies(i)%is_box .or. sum(offset**2) < 1) material = t%bodies(i)%material
    end do
  end function

  ! A number from 0 to below 1 that depends only on the arguments, and so not on the ranks.
  pure real(real64) function noise(a, b, c)
    integer, intent(in) :: a, b, c
    integer(int64), parameter :: prime = 2147483647
    integer(int64) :: state
    integer :: keys(5), i
    keys = [a, b, c, 1, 2]
    state = 12345
    do i = 1, size(keys)
      state = modulo((state + keys(i)) * 1583458089_int64, prime)
      state = ieor(state, ishft(state, -15))
    end do
    noise = real(state, real64) / 2d0**31
  end function
end module
