# lacuna::batched: arrays of small sparse matrices, their gradients, and convolutions as matrices.
lacuna_add_library(lacuna_batched batched)
lacuna_precompile_headers(lacuna_batched PRIVATE <Kokkos_Core.hpp>)
target_link_libraries(lacuna_batched PUBLIC lacuna)
target_sources(lacuna_batched PRIVATE batch.cpp block_diagonal.cpp dense_product.cpp pattern.cpp
  product_plan.cpp rearrange.cpp shapes.cpp small_dense_product.cpp small_product.cpp
  sparse_product.cpp term_lists.cpp triplets.cpp ../autodiff/batched_rules.cpp ../ops/assemble.cpp)
