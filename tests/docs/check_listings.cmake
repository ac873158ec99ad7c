# Fails, naming each one, if a block of `pages` differs from the file under `root` that it shows.

cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/markdown.cmake)

set(count 0)
foreach(page IN LISTS pages)
  lacuna_read_markdown(${page} found)
  foreach(line IN LISTS found_blocks)
    if(NOT found_file_${line})
      continue()
    endif()
    math(EXPR count "${count} + 1")
    file(READ ${root}/${found_file_${line}} text)
    if(NOT "${text}" STREQUAL "${found_code_${line}}")
      message(SEND_ERROR "${page}:${line}: this block differs from ${found_file_${line}}. "
        "Copy the file into it.")
    endif()
  endforeach()
endforeach()
if(count EQUAL 0)
  message(FATAL_ERROR "Found no listings in '${pages}'")
endif()
message(STATUS "Checked ${count} listings")
