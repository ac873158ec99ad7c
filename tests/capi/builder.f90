! Builds a network of every kind of layer, and runs, differentiates and trains it on array sections.
program builder
  use, intrinsic :: iso_c_binding
  use lacuna
  implicit none

  integer, parameter :: rows = 216
  type :: cell_state
    real(c_double) :: pressure, density
    integer :: flag
  end type
  type(lacuna_builder) :: network
  type(lacuna_model) :: model, freed
  type(cell_state), target :: state(rows)
  real(c_double), target :: p(rows), u(2, rows), wide(0:2*rows, 3), y(2, rows), wanted(2, rows), dp(rows)
  real(c_float), target :: reversed(rows, 2)
  real(c_double) :: first, last, ahead
  integer(c_int64_t) :: steps
  integer :: cells(4, rows), i, a, b, x, coarse, up, pooled, channels, cells_of

  call check(lacuna_start_kokkos(-1))
  call check(lacuna_new_builder(network))
  call check(lacuna_add_input(network, 1, a))
  call check(lacuna_add_input(network, 2, b, cells_of=a))
  call check(lacuna_add_combination(network, a, b, lacuna_concatenate, i))
  call check(lacuna_add_convolution(network, i, 6, [3], a, has_bias=.false.))
  call check(lacuna_add_norm(network, a, lacuna_layer_norm, b))
  call check(lacuna_add_activation(network, b, lacuna_tanh, x))
  call check(lacuna_add_convolution(network, x, 4, [2], coarse, stride=[2]))
  call check(lacuna_add_transposed_convolution(network, coarse, x, 6, [2], up))
  call check(lacuna_add_pooling(network, x, lacuna_average_pooling, [1, 2, 2], pooled))
  call check(lacuna_add_upsampling(network, pooled, x, lacuna_trilinear, a))
  call check(lacuna_add_combination(network, a, up, lacuna_add, b))
  call check(lacuna_add_combination(network, b, x, lacuna_subtract, a))
  call refuse(lacuna_add_convolution(network, a, 2, [1, 1], b), 'kernel')
  call check(lacuna_add_convolution(network, a, 2, [1], b))
  call check(lacuna_add_output(network, b))
  call check(lacuna_build_model(network, lacuna_float64, 7, model))
  call lacuna_free_builder(network)
  call check(lacuna_describe_output(model, 1, channels, cells_of))
  if (channels /= 2 .or. cells_of /= 1) error stop 'another output'

  do i = 1, rows
    cells(:, i) = [0, mod((i - 1)/[36, 6, 1], 6)]
    p(i) = sin(0.7d0*i)
    u(:, i) = cos([0.3d0, 1.1d0]*i)
  end do
  call check(lacuna_set_cells(model, cells, extents=[6, 6, 6]))
  y = 0
  call check(lacuna_infer(model, [lacuna_array_of(p), lacuna_array_of(u)], [lacuna_array_of(y)]))
  if (.not. maxval(abs(y)) > 0.1) error stop 'no output'

  ! A component, a strided section with the rows first, and a reversed array of another kind.
  state%pressure = p
  wide(2::2, 1:3:2) = transpose(u)
  reversed = 0
  call check(lacuna_infer(model, [lacuna_array_of(state%pressure), &
                                  lacuna_array_of(wide(2::2, 1:3:2), rows_first=.true.)], &
                          [lacuna_array_of(reversed(rows:1:-1, :), rows_first=.true.)]))
  if (.not. all(abs(transpose(reversed(rows:1:-1, :)) - real(y, c_float)) <= 0)) error stop 'sections'

  ! The gradient of sum(u*y) for p, against central differences along p. Input 2 is kept from here.
  call check(lacuna_set_input_features(model, 2, u))
  dp = 0
  call check(lacuna_vjp(model, [lacuna_array_of(p), lacuna_left_out], [lacuna_array_of(u)], &
                        [lacuna_array_of(dp), lacuna_left_out]))
  ahead = objective(1 + 1d-5)
  if (.not. abs((ahead - objective(1 - 1d-5))/2d-5/sum(dp*p) - 1) < 1d-6) error stop 'gradient'

  wanted = spread(p, 1, 2)*0.5d0 - u
  call check(lacuna_use_adamw(model, 2d-2))
  do i = 1, 40
    call check(lacuna_train_step(model, [lacuna_array_of(p), lacuna_left_out], &
                                 [lacuna_array_of(wanted)], last))
    if (i == 1) first = last
  end do
  if (.not. last < first/10) error stop 'it does not learn'
  call check(lacuna_step_count(model, steps))
  if (steps /= 40) error stop 'steps'

  ! A step on a loss of the caller's own lowers that loss.
  call check(lacuna_use_sgd(model, 1d0))
  call check(lacuna_set_learning_rate(model, 1d-5))
  first = objective(1d0)
  call check(lacuna_backward(model, [lacuna_array_of(p), lacuna_left_out], [lacuna_array_of(u)]))
  call check(lacuna_optimizer_step(model))
  if (.not. objective(1d0) < first) error stop 'no descent'

  call check(lacuna_set_stream(model, 0_c_intptr_t))
  call check(lacuna_set_cells(model, cells))
  call check(lacuna_calibrate(model, [lacuna_array_of(p), lacuna_array_of(u)]))
  call refuse(lacuna_infer(model, [lacuna_array_of(p)]), 'got 1 inputs, expected 2')
  call refuse(lacuna_infer(model, [lacuna_array_of(p(2:)), lacuna_array_of(u)]), '215 rows')
  call refuse(lacuna_vjp(model, [lacuna_array_of(p), lacuna_array_of(u)], [lacuna_array_of(u)], &
                         [lacuna_array_of(dp)]), 'got 1 gradients, expected 2')
  freed = model
  call lacuna_free_model(model)
  call refuse(lacuna_run_inputs(freed), 'freed')
  call refuse(lacuna_save_onnx(model, 'unwritten'), 'NULL')
  call check(lacuna_stop_kokkos())

contains

  real(c_double) function objective(factor)
    real(c_double), intent(in) :: factor
    real(c_double), target :: scaled(rows), output(2, rows)
    scaled = factor*p
    output = 0
    call check(lacuna_infer(model, [lacuna_array_of(scaled), lacuna_left_out], [lacuna_array_of(output)]))
    objective = sum(u*output)
  end function

  subroutine check(status)
    integer, intent(in) :: status
    if (status == lacuna_ok) return
    print *, lacuna_last_error()
    error stop
  end subroutine

  subroutine refuse(status, cause)
    integer, intent(in) :: status
    character(*), intent(in) :: cause
    if (status == lacuna_invalid_argument) then
      if (index(lacuna_last_error(), cause) > 0) return
    end if
    print *, 'expected "', cause, '", got ', status, lacuna_last_error()
    error stop
  end subroutine

end program
