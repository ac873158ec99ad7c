#pragma once

/* What every C block of the docs may take for granted. */

#include <lacuna/capi/lacuna.h>

#include <stddef.h>

/* The C interface does not depend on mpi.h, so stand-ins serve in every build. */
typedef struct communicator* MPI_Comm;
int MPI_Comm_c2f(MPI_Comm ranks);
