lacuna_add_sources(distributed choose_device exact_sums route sum_over_ranks)
lacuna_add_host_sources(collectives distributed/all_reduce.cpp distributed/call_log.cpp
  distributed/collective_call.cpp distributed/collectives.cpp distributed/communicator.cpp
  distributed/fault.cpp distributed/messages.cpp distributed/postponed_work.cpp
  distributed/protocol.cpp distributed/vote.cpp)
if(LACUNA_ENABLE_MPI)
  lacuna_add_host_sources(mpi distributed/departures.cpp distributed/gpu_aware.cpp
    distributed/mpi.cpp distributed/mpi_access.cpp LIBRARIES MPI::MPI_CXX)
  target_link_libraries(lacuna PUBLIC MPI::MPI_CXX PRIVATE ${CMAKE_DL_LIBS})
endif()
