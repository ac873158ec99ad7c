# Joins the C++ files of each target under the folders LACUNA_UNITY_FOLDERS, which about halves the
# time to build them all. CI passes this file as CMAKE_PROJECT_lacuna_INCLUDE.

function(lacuna_join_sources folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(LENGTH sources count)
    if(count GREATER 1)
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 64
        CXX_COMPILER_LAUNCHER ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unity.py)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    lacuna_join_sources(${child})
  endforeach()
endfunction()

function(lacuna_join_folders)
  foreach(folder IN LISTS LACUNA_UNITY_FOLDERS)
    lacuna_join_sources(${lacuna_SOURCE_DIR}/${folder})
  endforeach()
endfunction()

cmake_language(DEFER CALL lacuna_join_folders)
