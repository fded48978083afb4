# A project that uses the installed fxq. tests/installed.sh puts the sources beside this file.
cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
find_package(fxq ${WANTED_VERSION} REQUIRED COMPONENTS io dump ${EXTRA_COMPONENT})
find_package(Threads REQUIRED)

add_executable(server server.c)
target_link_libraries(server fxq::fxq Threads::Threads)
add_executable(draw draw.cpp)
target_link_libraries(draw fxq::io fxq::dump)
