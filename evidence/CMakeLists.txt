hangtrap_layer(evidence os formatting)
target_link_libraries(evidence PRIVATE nlohmann_json::nlohmann_json)
