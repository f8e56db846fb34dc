# Tests of host memory. A program that starts with host.c runs the groups that its arguments name.
set(portable_groups alloc_cpu settings buddy misuse manual)
set(system_groups pages containers fork life favour)
list(TRANSFORM portable_groups APPEND .c OUTPUT_VARIABLE portable_sources)
list(TRANSFORM system_groups APPEND .c OUTPUT_VARIABLE system_sources)

extract_manual(host.md)
include_directories("${CMAKE_CURRENT_BINARY_DIR}")

tensormem_test(host.c NAME host_interface SOURCES ${portable_sources} ARGS ${portable_groups})
tensormem_test(host.c NAME host_system SOURCES kernel.c ${system_sources} ARGS ${system_groups})
set_target_properties(host_system PROPERTIES ENABLE_EXPORTS ON)
add_test(NAME host_without_membarrier COMMAND host_system favour)
set_tests_properties(host_without_membarrier PROPERTIES ENVIRONMENT TENSORMEM_MEMBARRIER=off)

tensormem_test(destructors.cpp NAME host_destructors ENV TENSORMEM_LEAK_REPORT=on)
tensormem_test(destructors.cpp NAME host_destructors_static STATIC ENV TENSORMEM_LEAK_REPORT=on)
set_tests_properties(host_destructors host_destructors_static PROPERTIES
  PASS_REGULAR_EXPRESSION "^tensormem: live blocks: (0 |1 .48.83 KiB)")

add_executable(host_unload unload.c)
target_link_libraries(host_unload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_test(NAME host_unload COMMAND host_unload $<TARGET_FILE:tensormem::tensormem>)

# The rest runs under the checking tools. A tool that is missing is named, and its tests left out.
include(CheckCSourceCompiles)
set(bugs bash "${CMAKE_CURRENT_SOURCE_DIR}/bugs.sh")

function(add_bugs_program name library)
  add_executable(${name} bugs.c)
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE tensormem::${library} Threads::Threads)
endfunction()

function(sanitize target kind)
  target_compile_options(${target} PRIVATE -fsanitize=${kind})
  target_link_options(${target} PRIVATE -fsanitize=${kind})
endfunction()

foreach(kind address thread)
  set(CMAKE_REQUIRED_LINK_OPTIONS -fsanitize=${kind})
  check_c_source_compiles("int main(void) { return 0; }" has_${kind}_sanitizer)
  if(NOT has_${kind}_sanitizer)
    message(WARNING "The compiler has no ${kind} sanitizer, so its tests are left out.")
  endif()
endforeach()

if(has_address_sanitizer)
  tensormem_test(host.c NAME host_interface_asan SOURCES ${portable_sources} ARGS ${portable_groups}
                 ENV ASAN_OPTIONS=allocator_may_return_null=1)
  sanitize(host_interface_asan address)
  foreach(library tensormem static)
    add_bugs_program(host_bugs_asan_${library} ${library})
    sanitize(host_bugs_asan_${library} address)
    add_test(NAME host_bugs_asan_${library} COMMAND ${bugs} asan $<TARGET_FILE:host_bugs_asan_${library}>)
    set_tests_properties(host_bugs_asan_${library} PROPERTIES ENVIRONMENT ASAN_OPTIONS=symbolize=0)
  endforeach()
endif()

if(has_thread_sanitizer)
  add_bugs_program(host_bugs_tsan tensormem)
  sanitize(host_bugs_tsan thread)
  add_test(NAME host_bugs_tsan COMMAND ${bugs} tsan $<TARGET_FILE:host_bugs_tsan>)
endif()

find_program(VALGRIND valgrind)
if(VALGRIND)
  set(memcheck "${VALGRIND}" --quiet --error-exitcode=99 --fair-sched=try --read-inline-info=no --leak-check=full
      --show-leak-kinds=definite --errors-for-leak-kinds=definite)
  add_test(NAME host_interface_valgrind COMMAND ${memcheck} $<TARGET_FILE:host_interface> ${portable_groups})
  add_bugs_program(host_bugs_valgrind tensormem)
  add_test(NAME host_bugs_valgrind COMMAND ${bugs} valgrind ${memcheck} $<TARGET_FILE:host_bugs_valgrind>)
else()
  message(WARNING "Valgrind is not installed, so its tests are left out.")
endif()
