cmake_minimum_required(VERSION 3.16)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(onbeat VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(NOT UNIX)
  message(FATAL_ERROR "The C API of onbeat is for Unix systems")
endif()

find_program(ONBEAT_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT ONBEAT_CARGO)
  message(FATAL_ERROR "onbeat is written in Rust, and cargo was not found")
endif()
set(ONBEAT_CARGO_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Cargo's target directory")

# Cargo knows what is out of date, so it is asked on every build.
set(archive "${ONBEAT_CARGO_DIR}/release/libonbeat_capi.a")
add_custom_target(onbeat_rust
  COMMAND "${ONBEAT_CARGO}" rustc --locked --release --package onbeat-capi --lib
          --crate-type staticlib --target-dir "${ONBEAT_CARGO_DIR}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  BYPRODUCTS "${archive}"
  USES_TERMINAL VERBATIM)

# Both libraries are made of one object, in which only the header's functions are global.
set(header "${PROJECT_SOURCE_DIR}/include/onbeat.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(STRINGS "${header}" declarations REGEX "^[a-z].*[ *]onbeat_[a-z_]+\\(")
string(REGEX MATCHALL "onbeat_[a-z_]+\\(" functions "${declarations}")
string(REPLACE "(" "" functions "${functions}")

set(object "${PROJECT_BINARY_DIR}/onbeat.o")
if(APPLE)
  list(TRANSFORM functions PREPEND "-Wl,-u,_")
  set(prelink COMMAND "${CMAKE_C_COMPILER}" -r -nostdlib ${functions}
              "-Wl,-exported_symbol,_onbeat_*" "${archive}" -o "${object}")
  set(system_libraries pthread m)
else()
  list(TRANSFORM functions PREPEND "--undefined=")
  set(prelink
    COMMAND "${CMAKE_LINKER}" -r --gc-sections --force-group-allocation ${functions} "${archive}"
            -o "${object}"
    COMMAND "${CMAKE_OBJCOPY}" --wildcard "--keep-global-symbol=onbeat_*"
            --remove-section=.llvmbc --remove-section=.llvmcmd "${object}")
  set(system_libraries pthread m ${CMAKE_DL_LIBS})
endif()
add_custom_command(OUTPUT "${object}" ${prelink} DEPENDS "${archive}" "${header}" VERBATIM)
add_custom_target(onbeat_object DEPENDS "${object}")
add_dependencies(onbeat_object onbeat_rust)

add_library(onbeat SHARED "${object}")
add_library(onbeat_static STATIC "${object}")
foreach(library onbeat onbeat_static)
  add_library(onbeat::${library} ALIAS ${library})
  add_dependencies(${library} onbeat_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME onbeat LINKER_LANGUAGE C)
  target_link_libraries(${library} PRIVATE ${system_libraries})
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
endforeach()
# Before 1.0, a minor version may change the ABI.
set_target_properties(onbeat PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(NOT APPLE)
  # Signal handlers and helper threads can outlive a `dlclose`.
  target_link_options(onbeat PRIVATE "LINKER:-z,nodelete" "LINKER:--no-undefined")
endif()

# The prefix may be chosen at install time, so the .pc file finds it from its own place.
set(pkgconfig_dir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
file(RELATIVE_PATH pc_includedir "${pkgconfig_dir}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " -l" pc_system_libraries)
configure_file(onbeat.pc.in onbeat.pc @ONLY)
write_basic_package_version_file(onbeat-config-version.cmake COMPATIBILITY SameMinorVersion)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/onbeat")
install(TARGETS onbeat onbeat_static EXPORT onbeat)
install(EXPORT onbeat NAMESPACE onbeat:: FILE onbeat-config.cmake DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/onbeat-config-version.cmake" DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/onbeat.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES "${header}" TYPE INCLUDE)
