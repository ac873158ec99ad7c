target_sources(lacuna_scan_files PRIVATE find_labels.cpp find_scans.cpp text_lines.cpp)
target_link_libraries(lacuna_scan_files PRIVATE nlohmann_json::nlohmann_json)
target_sources(lacuna_segment PRIVATE sampler.cpp trainer.cpp)
