cmake_minimum_required(VERSION 3.19)
project(band C)

include(../Snugmap.cmake)
snugmap_add_map(band_map SPEC band.toml BITS 32 OUTPUT maps/band.map.h)

add_executable(band main.c)
target_link_libraries(band PRIVATE band_map)
