# lacuna_read_markdown(<page> <prefix>) splits a page at its fences, and sets:
#
#   <prefix>_prose              the text outside them
#   <prefix>_blocks             the number of each block's first line
#   <prefix>_language_<number>  what follows the opening fence, in lower case
#   <prefix>_code_<number>
#   <prefix>_file_<number>      the path in a line `<!-- file: path -->` just before the fence, or ""
#
# The text is never a list, since semicolons and brackets would cut it wrongly.
function(lacuna_read_markdown page prefix)
  file(READ ${page} rest)
  string(APPEND rest "\n")
  set(number 0)
  set(prose "")
  set(blocks "")
  set(fence "")
  while(NOT rest STREQUAL "")
    string(FIND "${rest}" "\n" length)
    string(SUBSTRING "${rest}" 0 ${length} line)
    math(EXPR length "${length} + 1")
    string(SUBSTRING "${rest}" ${length} -1 rest)
    math(EXPR number "${number} + 1")

    if(fence AND line MATCHES "^ *${fence}[`~]* *$")
      set(${prefix}_code_${first} "${code}" PARENT_SCOPE)
      set(fence "")
    elseif(fence)
      string(APPEND code "${line}\n")
    elseif(line MATCHES "^ *(```+|~~~+) *([^ `]*)[^`]*$")
      set(fence ${CMAKE_MATCH_1})
      string(TOLOWER "${CMAKE_MATCH_2}" language)
      math(EXPR first "${number} + 1")
      list(APPEND blocks ${first})
      set(${prefix}_language_${first} "${language}" PARENT_SCOPE)
      set(code "")
      string(REGEX MATCH "<!-- file: ([^ \n]+) -->\n$" marker "${prose}")
      string(REGEX REPLACE "<!-- file: | -->\n" "" path "${marker}")
      set(${prefix}_file_${first} "${path}" PARENT_SCOPE)
      string(APPEND prose "\n")  # so that the next block does not take the same marker
    else()
      string(APPEND prose "${line}\n")
    endif()
  endwhile()
  if(fence)
    message(FATAL_ERROR "${page}:${first}: this code block is never closed")
  endif()
  set(${prefix}_prose "${prose}" PARENT_SCOPE)
  set(${prefix}_blocks "${blocks}" PARENT_SCOPE)
endfunction()
