# Finds LASzip, which has no CMake package in all versions, and sets LACUNA_LASZIP_FOUND,
# _INCLUDE_DIR and _LIBRARY. The scripts put one in build/laszip.
set(LACUNA_SCRIPTS_LASZIP ${PROJECT_SOURCE_DIR}/build/laszip)
set(laszip_hints HINTS ${LASzip_ROOT} $ENV{LASzip_ROOT})
if(NOT CMAKE_CROSSCOMPILING)
  list(APPEND laszip_hints PATHS ${LACUNA_SCRIPTS_LASZIP})
endif()
find_path(LACUNA_LASZIP_INCLUDE_DIR laszip/laszip_api.h ${laszip_hints} PATH_SUFFIXES include)
find_library(LACUNA_LASZIP_LIBRARY laszip ${laszip_hints} PATH_SUFFIXES lib lib64)

set(LACUNA_LASZIP_FOUND OFF)
if(LACUNA_LASZIP_INCLUDE_DIR AND LACUNA_LASZIP_LIBRARY)
  file(STRINGS ${LACUNA_LASZIP_INCLUDE_DIR}/laszip/laszip_api.h has_point_formats_6_to_10
    REGEX laszip_request_native_extension)
  if(has_point_formats_6_to_10)
    set(LACUNA_LASZIP_FOUND ON)
  endif()
endif()

# The package takes a copy of one that lies in the checkout, which a user may delete.
set(LACUNA_INSTALLED_LASZIP "")
cmake_path(IS_PREFIX LACUNA_SCRIPTS_LASZIP "${LACUNA_LASZIP_LIBRARY}" NORMALIZE is_from_scripts)
if(LACUNA_LASZIP_FOUND AND is_from_scripts)
  set(LACUNA_INSTALLED_LASZIP ${CMAKE_INSTALL_LIBDIR}/lacuna/laszip)
endif()
