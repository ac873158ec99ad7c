# Writes the C++ and C blocks of `pages` to snippets.cpp and snippets.c, each as a function that
# starts with its page's file among `contexts`. Errors in them point into the Markdown.

cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/markdown.cmake)

set(header_cpp hpp)
set(header_c h)
foreach(language cpp c)
  set(includes_${language} "#include \"prelude.${header_${language}}\"\n")
  set(functions_${language} "")
endforeach()

foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  string(MAKE_C_IDENTIFIER ${name} identifier)
  lacuna_read_markdown(${page} found)
  foreach(line IN LISTS found_blocks)
    set(language "${found_language_${line}}")
    set(code "${found_code_${line}}")
    if(language MATCHES "^(c\\+\\+|cxx|cc|h|hpp|cuda|fortran|f90)$")
      message(FATAL_ERROR "${page}:${line}: a block of ${language} would not be compiled. "
        "Mark it cpp or c, or add its language to ${CMAKE_CURRENT_LIST_FILE}.")
    elseif(NOT language MATCHES "^(cpp|c)$" OR found_file_${line})
      continue()
    endif()

    string(REGEX MATCHALL "#include *<[^>]*>" includes "${code}")
    string(REGEX REPLACE "#include *<[^>]*>" "" code "${code}")
    foreach(include IN LISTS includes)
      string(APPEND includes_${language} "${include}\n")
    endforeach()

    set(context ${CMAKE_CURRENT_LIST_DIR}/context/${name}.${header_${language}})
    string(APPEND functions_${language} "\nvoid ${identifier}_line_${line}(void) {\n")
    if(context IN_LIST contexts)
      string(APPEND functions_${language} "#include \"${context}\"\n")
    endif()
    string(APPEND functions_${language} "{\n#line ${line} \"${page}\"\n${code}}\n}\n")
  endforeach()
endforeach()

# A change to the prose alone need not be compiled.
foreach(language cpp c)
  file(WRITE snippets.new "${includes_${language}}${functions_${language}}")
  file(COPY_FILE snippets.new snippets.${language} ONLY_IF_DIFFERENT)
endforeach()
file(REMOVE snippets.new)
