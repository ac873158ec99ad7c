# lacuna::segment: training a segmentation on point files, and labelling them.
lacuna_add_library(lacuna_segment segment)
target_link_libraries(lacuna_segment PUBLIC lacuna_points PRIVATE PNG::PNG Threads::Threads)
target_sources(lacuna_segment PRIVATE likeness.cpp predict.cpp receptive_field.cpp scan_reader.cpp
  task.cpp tile_network.cpp ../io/in_order.cpp)
lacuna_precompile_headers(lacuna_segment PRIVATE <Kokkos_Core.hpp>)

set(writers label_files las tables top_view)
list(TRANSFORM writers REPLACE "(.+)" "../io/labels/\\1.cpp")
lacuna_add_host_sources(scan_files ${writers} ../io/canvas.cpp origin.cpp scan.cpp score.cpp
  spill.cpp tiled_scan.cpp tiling.cpp TO lacuna_segment LIBRARIES PNG::PNG)

include(training.cmake)
