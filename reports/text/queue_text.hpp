#pragma once

#include "evidence/diagnosis.hpp"
#include "reports/text/text_writer.hpp"

// Formats GPU queues. The strings can contain arbitrary program data: escape them before displaying them.
namespace hangtrap::reports {

/// "kernel step<<<8,128>>> has run for 41 s on GPU 0, launched from main (a.cu:3); 2 of 6 commands
/// completed".
std::string format_queue_headline(const GpuQueue& queue);

/// Puts the first queue's headline before `host_summary` if its kernel faulted or the root-cause thread waits
/// for it, and otherwise returns `host_summary`.
std::string prepend_queue_headline(const Diagnosis& diagnosis, const std::string& host_summary);

/// Returns the lines that follow that summary: the locations of warps, and the headlines of the other queues.
std::vector<std::string> format_queue_details(const Diagnosis& diagnosis);

/// Writes a table of the commands of each of the first `max_queue_count` of `queues`.
void write_queue_tables(TextWriter& writer, const std::vector<GpuQueue>& queues, size_t max_queue_count = 3);

/// Writes the headline, all warps and the table of each of `queues`.
void write_queues(TextWriter& writer, const std::vector<GpuQueue>& queues);

}  // namespace hangtrap::reports
