# Builds the examples against an installed onbeat.
cmake_minimum_required(VERSION 3.16)
project(onbeat_examples C)

find_package(onbeat 0.1 REQUIRED)

foreach(example hello echo_steps echo_fibers semaphore)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE onbeat::onbeat)
endforeach()

add_executable(hello_static hello.c)
target_link_libraries(hello_static PRIVATE onbeat::onbeat_static)

find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(GLIB IMPORTED_TARGET glib-2.0)
endif()
if(GLIB_FOUND)
  add_executable(glib glib.c)
  target_link_libraries(glib PRIVATE onbeat::onbeat PkgConfig::GLIB)
endif()
