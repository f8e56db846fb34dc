# Install rules. Every installed path is relative to another, so the prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tensormem")
configure_package_config_file(cmake/tensormem-config.cmake.in tensormem-config.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR
  NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(tensormem-config-version.cmake COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH include_dir_from_library_dir
     "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " -l" system_library_flags)
configure_file(cmake/tensormem.pc.in tensormem.pc @ONLY)

install(DIRECTORY "${include_dir}/" "${adapter_dir}/" TYPE INCLUDE)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 4.5)
  set(after_the_build BUILD_DEPENDS tensormem_build)
endif()
install(PROGRAMS "${library_dir}/${soname}" TYPE LIB ${after_the_build})
install(FILES "${library_dir}/libtensormem.so" "${library_dir}/libtensormem.a" TYPE LIB
        ${after_the_build})
install(FILES cmake/tensormem-targets.cmake
              "${PROJECT_BINARY_DIR}/tensormem-config.cmake"
              "${PROJECT_BINARY_DIR}/tensormem-config-version.cmake"
        DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/tensormem.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
