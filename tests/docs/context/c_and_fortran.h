extern lacuna_model* model;
extern MPI_Comm ranks;
extern void* stream;
extern const int64_t rows, room, point_count;
extern const int32_t channels, cells[], boundaries[3], extents[3];
extern const double features[], phi[], velocity[], points[];
extern double result[];
extern const lacuna_array input, target, upstream, gradient;
extern int32_t classes[];
