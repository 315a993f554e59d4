# What is installed, and where. hangtrap finds its files beside its real executable, so all of them go into one
# directory, and bin/ gets a link. The component "dynamic" is rebuilt by scripts/package for an old glibc.
include(GNUInstallDirs)
set(install_directory lib/hangtrap)

function(list_targets directory types result)
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${directory} BUILDSYSTEM_TARGETS)
  set(found)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES ${types})
      list(APPEND found ${target})
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

list_targets(probes SHARED_LIBRARY probes)
list_targets(recorder/layers SHARED_LIBRARY recorder_layers)
list(APPEND probes ${recorder_layers} hangtrap-mpi)
list_targets(scenarios EXECUTABLE scenarios)
add_custom_target(dynamic-parts)
add_dependencies(dynamic-parts hangtrap-runtimes ${probes} ${scenarios})

install(TARGETS hangtrap-runtimes DESTINATION ${install_directory} COMPONENT dynamic)
# Installed as plain files, which --strip skips, because their frames appear in stacks.
foreach(probe IN LISTS probes)
  install(FILES $<TARGET_FILE:${probe}> DESTINATION ${install_directory}/probes COMPONENT dynamic)
endforeach()
foreach(scenario IN LISTS scenarios)
  install(PROGRAMS $<TARGET_FILE:${scenario}> DESTINATION ${install_directory}/scenarios COMPONENT dynamic)
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
install(TARGETS hangtrap hangtrap-keeper hangtrap-collector DESTINATION ${install_directory})
foreach(platform x86_64 haswell xeon_phi i586 i686)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/probes/${platform} DESTINATION ${install_directory}/probes)
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/rules.toml DESTINATION ${install_directory})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/plans DESTINATION ${install_directory})
install(DIRECTORY ${PROJECT_BINARY_DIR}/scenarios DESTINATION ${install_directory}
        FILES_MATCHING REGEX "\\.(json|cpp|hpp)$" PATTERN CMakeFiles EXCLUDE)
file(CREATE_LINK ../${install_directory}/hangtrap ${CMAKE_CURRENT_BINARY_DIR}/hangtrap SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hangtrap DESTINATION bin)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
        TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

find_package(Python3 3.9 REQUIRED)
function(generate_from_help generator output destination)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/help/${generator}.py)
  add_custom_command(OUTPUT ${output} DEPENDS hangtrap ${script} help/help_text.py
                     COMMAND Python3::Interpreter -B ${script} $<TARGET_FILE:hangtrap> ${output})
  add_custom_target(${generator} ALL DEPENDS ${output})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${output} DESTINATION ${destination} ${ARGN})
endfunction()

generate_from_help(man_page hangtrap.1 ${CMAKE_INSTALL_MANDIR}/man1)
generate_from_help(bash_completion hangtrap.bash share/bash-completion/completions RENAME hangtrap)
generate_from_help(zsh_completion _hangtrap share/zsh/site-functions)
generate_from_help(fish_completion hangtrap.fish share/fish/vendor_completions.d)
