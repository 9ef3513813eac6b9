# Defines tercet::shared and tercet::static.
if(NOT TARGET tercet::shared)
  get_filename_component(_tercet "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
  add_library(tercet::shared SHARED IMPORTED)
  set_target_properties(tercet::shared PROPERTIES
    IMPORTED_LOCATION "${_tercet}/lib/libtercet.so.@ABI@"
    INTERFACE_INCLUDE_DIRECTORIES "${_tercet}/include")
  add_library(tercet::static STATIC IMPORTED)
  set_target_properties(tercet::static PROPERTIES
    IMPORTED_LOCATION "${_tercet}/lib/libtercet.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_tercet}/include"
    INTERFACE_LINK_OPTIONS "LINKER:--gc-sections"
    INTERFACE_LINK_LIBRARIES "pthread;m;dl")
  unset(_tercet)
endif()
