! The pressure solvers, which interface.cpp defines. Every call is collective. Strings end with
! c_null_char.
module pressure_interface
  use, intrinsic :: iso_c_binding
  implicit none

  interface
    ! Starts Kokkos, with a GPU for each rank if the build has them.
    subroutine pressure_start(ranks) bind(c)
      import
      integer(c_int), value :: ranks
    end subroutine

    subroutine pressure_stop() bind(c)
    end subroutine

    ! Copies this rank's water cells to the device. Each is (0, i, j, k), counted from 0, and `air`
    ! counts its faces that touch air. A face to neither water nor air is solid.
    subroutine pressure_set_problem(extents, rows, cells, air, source) bind(c)
      import
      integer(c_int), value :: rows
      integer(c_int), intent(in) :: extents(3), cells(4, rows)
      real(c_double), intent(in) :: air(rows), source(rows)
    end subroutine

    ! Makes an optimiser, whose learning rate falls to zero over that many steps.
    subroutine pressure_start_training(steps) bind(c)
      import
      integer(c_int), value :: steps
    end subroutine

    ! One step of training on the problem, whose source should be noise. `factor` is what one cycle
    ! leaves of the error.
    subroutine pressure_train(factor) bind(c)
      import
      real(c_double), intent(out) :: factor
    end subroutine

    subroutine pressure_save_network(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine

    subroutine pressure_load_network(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine

    ! `method` is learned, untrained, jacobi or boomeramg. `seconds` includes the set-up. A solver
    ! that does not converge gives up, so check the result.
    subroutine pressure_solve(method, tolerance, pressure, iterations, set_up_seconds, seconds) &
        bind(c)
      import
      character(kind=c_char), intent(in) :: method(*)
      real(c_double), value :: tolerance
      real(c_double), intent(out) :: pressure(*), set_up_seconds, seconds
      integer(c_int), intent(out) :: iterations
    end subroutine

    ! The last solution, for ParaView.
    subroutine pressure_write_fields(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine

    ! How the last solve of each method converged, as an SVG file.
    subroutine pressure_write_plot(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine
  end interface
end module
