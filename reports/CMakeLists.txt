# Each template becomes a string literal.
file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} templates/*)
foreach(template IN LISTS templates)
  embed_text_file(${template} ${template})
endforeach()

hangtrap_layer(reports analysis)
target_include_directories(reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(reports PRIVATE archiving)
