integer :: rows, status, mpi_comm_world, cells(4, 10)
