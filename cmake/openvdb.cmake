# Finds a shared OpenVDB, and sets LACUNA_OPENVDB_FOUND, _INCLUDES and _LIBRARIES. OpenVDB's own
# module is not used: it asks for the development files of all that the library links, and Debian's
# package does not depend on those.

# lacuna_find_for_openvdb(<name> <header> [<library>])
macro(lacuna_find_for_openvdb name header)
  find_path(LACUNA_${name}_INCLUDE_DIR ${header}
    HINTS ${OpenVDB_ROOT} $ENV{OpenVDB_ROOT} PATH_SUFFIXES include)
  list(APPEND LACUNA_OPENVDB_INCLUDES ${LACUNA_${name}_INCLUDE_DIR})
  if(${ARGC} GREATER 2)
    find_library(LACUNA_${name}_LIBRARY ${ARGV2}
      HINTS ${OpenVDB_ROOT} $ENV{OpenVDB_ROOT} PATH_SUFFIXES lib lib64)
    list(APPEND LACUNA_OPENVDB_LIBRARIES ${LACUNA_${name}_LIBRARY})
  endif()
endmacro()

set(LACUNA_OPENVDB_FOUND OFF)
set(LACUNA_OPENVDB_INCLUDES "")
set(LACUNA_OPENVDB_LIBRARIES "")
lacuna_find_for_openvdb(OPENVDB openvdb/version.h openvdb)
if(NOT LACUNA_OPENVDB_INCLUDE_DIR OR LACUNA_OPENVDB_LIBRARY MATCHES "\\.a$")
  return()
endif()

file(READ ${LACUNA_OPENVDB_INCLUDE_DIR}/openvdb/version.h openvdb_settings)
string(REGEX MATCH "\n#define OPENVDB_LIBRARY_MAJOR_VERSION_NUMBER ([0-9]+)" _ "${openvdb_settings}")
set(openvdb_version "${CMAKE_MATCH_1}")
lacuna_find_for_openvdb(TBB tbb/blocked_range.h tbb)
if(openvdb_settings MATCHES "\n#define OPENVDB_USE_IMATH_HALF")
  lacuna_find_for_openvdb(IMATH Imath/half.h Imath)
endif()
if(openvdb_version LESS 12)
  lacuna_find_for_openvdb(BOOST boost/any.hpp)
endif()
if(openvdb_version GREATER_EQUAL 10
    AND NOT "${LACUNA_OPENVDB_INCLUDES};${LACUNA_OPENVDB_LIBRARIES}" MATCHES "-NOTFOUND")
  set(LACUNA_OPENVDB_FOUND ON)
endif()
