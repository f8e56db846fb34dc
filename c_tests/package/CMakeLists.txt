# Tests of the package itself: what it exports, and each way of building against it.
set(source_dir "${PROJECT_SOURCE_DIR}/..")
get_target_property(shared tensormem::tensormem IMPORTED_LOCATION)
get_target_property(include_dir tensormem::tensormem INTERFACE_INCLUDE_DIRECTORIES)
get_filename_component(library_dir "${shared}" DIRECTORY)

foreach(check header exports shared_object beside_rust find_package wrong_version pkg_config
              pkg_config_static install readme add_subdirectory fetch_content)
  add_test(NAME package_${check} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" ${check})
  set_property(TEST package_${check} PROPERTY ENVIRONMENT
    "TENSORMEM_SOURCE=${source_dir}" "TENSORMEM_CARGO_TARGET_DIR=${TENSORMEM_CARGO_TARGET_DIR}"
    "LIBRARY_DIR=${library_dir}" "INCLUDE_DIR=${include_dir}" "VERSION=${tensormem_VERSION}"
    "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}" "CMAKE=${CMAKE_COMMAND}")
  set_property(TEST package_${check} PROPERTY SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(package_install package_readme package_add_subdirectory package_fetch_content
                     PROPERTIES RESOURCE_LOCK cargo)
