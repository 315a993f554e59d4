#pragma once

#include "reports/bundle/bundle_writer.hpp"
#include "reports/text/text_writer.hpp"

// The summary printed after a bundle is written. `map_path` is the placeholder map file, or empty.
namespace hangtrap::reports {

void write_bundle_summary(TextWriter& writer, const BundleManifest& bundle, const std::string& map_path);
std::string render_bundle_summary_json(const BundleManifest& bundle, const std::string& map_path);

}  // namespace hangtrap::reports
