cmake_minimum_required(VERSION 3.16)
project(tercet-examples C CXX)
find_package(tercet 0.2 REQUIRED)

add_executable(saxpy saxpy.c)
target_link_libraries(saxpy tercet::shared)

add_executable(control control.cpp)
target_compile_features(control PRIVATE cxx_std_17)
target_link_libraries(control tercet::static)
