# The wheel carries the shared libraries that the extension needs, such as ONNX's, apart from those
# that every Linux has and those that belong to a GPU's driver.

set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/libraries)
# Unlike a RUNPATH, an RPATH also serves what those libraries need in turn.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _native LIBRARY DESTINATION lacuna)

install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:_native>" RESOLVED_DEPENDENCIES_VAR found
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z|cuda|amdhip64)\\.so")
  set(folder "${CMAKE_INSTALL_PREFIX}/lacuna/libraries")
  file(MAKE_DIRECTORY "${folder}")
  foreach(library IN LISTS found)
    get_filename_component(name "${library}" NAME)
    file(COPY_FILE "${library}" "${folder}/${name}")  # a wheel cannot hold links
  endforeach()
]])
