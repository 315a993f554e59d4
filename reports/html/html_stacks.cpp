#include "reports/html/html_stacks.hpp"

#include <map>
#include <set>

#include "os/text_fields.hpp"
#include "reports/model/task_groups.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

/// Browsers do not render markup that is nested several hundred levels deep.
constexpr int max_branch_depth = 60;
constexpr size_t max_tree_path_length = 200;

/// The CSS class of each of a process's modules.
class FrameStyles {
 public:
  FrameStyles(const Process& process, const analysis::Rules& rules) {
    for (const Module& module : process.modules) {
      const analysis::CodeLayer layer = rules.get_module_layer(module.path);
      classes_.push_back(layer == analysis::CodeLayer::program  ? "own"
                         : layer == analysis::CodeLayer::system ? "sys"
                                                                : "rt");
    }
  }

  const char* get_css_class(const Frame& frame) const {
    if (frame.file.find("/include/c++/") != std::string::npos || frame.function == "_start") return "sys";
    return frame.module && frame.origin != FrameOrigin::python ? classes_[*frame.module] : "own";
  }

 private:
  std::vector<const char*> classes_;
};

std::string format_frame_module(const Process& process, const Frame& frame) {
  if (frame.origin == FrameOrigin::python) return "Python";
  return std::string(os::get_file_name(process.get_module_path(frame))) +
         (frame.offset ? fmt::format("+{:#x}", to_integer(*frame.offset)) : "");
}

HtmlBuilder render_frames_html(const Process& process, const FrameStyles& styles,
                               std::span<const uint32_t> stack, std::span<const SystemText> kernel_frames) {
  HtmlBuilder html;
  for (const SystemText& name : kernel_frames)
    html.add("<li class=sys><i></i><b>{}</b><small>kernel</small>", name);
  for_each_folded_frame(
      process, stack, FrameSelection::fold_interpreter,
      [&](size_t depth) {
        const Frame& frame = process.frames[stack[depth]];
        const std::string name = abbreviate_function_name(frame);
        html.add("<li class={}><i>{}</i><b title='{}'>{}<span>{}{}</span></b><small>{}</small>",
                 styles.get_css_class(frame), depth,
                 name != frame.function ? std::string(frame.function) : "", name,
                 format_source_location(frame), get_frame_annotation(frame),
                 format_frame_module(process, frame));
      },
      [&](const std::string& omission) { html.add("<li class=sys><i></i><b>{}</b>", omission); });
  if (stack.empty()) html.add("<li class=sys><i></i><b>no stack</b>");
  return html;
}

std::set<pid_t> get_root_cause_tids(const Snapshot& snapshot) {
  std::set<pid_t> threads;
  for (const ThreadLocation& location : snapshot.diagnosis->root_cause_threads) threads.insert(location.tid);
  return threads;
}

class StackTree {
 public:
  void add(const Process& process, const FrameStyles& styles, const ThreadGroup& group, bool is_stuck) {
    std::vector<const Frame*> path;
    const std::vector<uint32_t>& stack = group.front()->stack;
    for_each_folded_frame(
        process, stack, FrameSelection::fold_interpreter,
        [&](size_t depth) { path.push_back(&process.frames[stack[depth]]); }, [](const std::string&) {});
    path.resize(std::min(path.size(), max_tree_path_length));
    size_t node_index = 0;
    std::ranges::reverse(path);
    for (const Frame* frame : path) {
      const std::string module(os::get_file_name(process.get_module_path(*frame)));
      // Frames without a symbol are merged if their functions have the same start offset.
      const std::string name =
          !frame->function.empty()
              ? abbreviate_function_name(*frame)
              : fmt::format("?? at {:#x}",
                            to_integer(frame->function_offset.value_or(frame->offset.value_or(Address{}))));
      const auto [child, is_new] = nodes_[node_index].children.try_emplace({name, module}, nodes_.size());
      node_index = child->second;
      if (is_new) nodes_.push_back({name, module, styles.get_css_class(*frame)});
      nodes_[node_index].thread_count += group.size();
      nodes_[node_index].is_stuck = nodes_[node_index].is_stuck || is_stuck;
    }
    for (const Thread* thread : group) nodes_[node_index].leaf_tids.push_back(thread->tid);
  }

  /// A chain of frames that each have one child is rendered as a single branch.
  void write_subtree(HtmlBuilder& html, size_t parent, int depth) const {
    std::vector<size_t> children;
    for (const auto& entry : nodes_[parent].children) children.push_back(entry.second);
    std::ranges::sort(children, std::greater(), [&](size_t child_index) {
      return std::pair(nodes_[child_index].is_stuck, nodes_[child_index].thread_count);
    });
    for (size_t node_index : children) {
      const Node& first = nodes_[node_index];
      HtmlBuilder chain_html;
      while (nodes_[node_index].children.size() == 1 && nodes_[node_index].leaf_tids.empty()) {
        node_index = nodes_[node_index].children.begin()->second;
        chain_html.add("<div class={}>{} <small>{}</small></div>", nodes_[node_index].css_class,
                       nodes_[node_index].name, nodes_[node_index].module);
      }
      if (!nodes_[node_index].leaf_tids.empty())
        chain_html.add("<div class=ids>thread {}</div>", format_id_ranges(nodes_[node_index].leaf_tids));
      html.add("<details{}><summary class={}><em class='{}'>{}</em> {} <small>{}</small></summary>{}",
               first.is_stuck || (depth < 2 && children.size() < 8) ? " open" : "", first.css_class,
               first.is_stuck ? "hang" : "", first.thread_count, first.name, first.module, chain_html);
      depth < max_branch_depth ? write_subtree(html, node_index, depth + 1)
                               : html.add("<div class=ids>deeper frames omitted; see the thread list</div>");
      html.add("</details>");
    }
  }

 private:
  struct Node {
    std::string name;
    std::string module;
    const char* css_class = "";
    size_t thread_count = 0;
    bool is_stuck = false;
    std::vector<pid_t> leaf_tids;
    std::map<std::pair<std::string, std::string>, size_t> children;
  };

  std::vector<Node> nodes_{1};
};

}  // namespace

HtmlBuilder render_threads_html(const Snapshot& snapshot, ThreadSelection thread_selection,
                                const analysis::Rules& rules) {
  const std::set<pid_t> root_cause_tids = get_root_cause_tids(snapshot);
  const std::map<pid_t, std::string> roles = get_idle_thread_roles(snapshot);
  HtmlBuilder html;
  for (const auto& [process, groups] : group_threads(snapshot, thread_selection)) {
    const FrameStyles styles(*process, rules);
    if (snapshot.get_processes().size() > 1) html.add("<h4>{}</h4>", format_title(*process));
    for (const ThreadGroup& group : groups) {
      const pid_t first_tid = snapshot.is_on_first_node(*process) ? group.front()->tid : 0;
      const bool is_root_cause = root_cause_tids.contains(first_tid) && !snapshot.diagnosis->is_working();
      HtmlBuilder badge;
      if (is_root_cause)
        badge.add("<em class={}>{}</em> ", snapshot.crash ? "fail" : "hang",
                  snapshot.crash ? "crashed" : "stuck");
      if (!is_root_cause && roles.contains(first_tid))
        badge.add("<em>idle by design: {}</em> ", roles.at(first_tid));
      html.add("<details class='thread item'{}><summary>{}{}</summary><ol class=frames>{}</ol></details>",
               thread_selection == ThreadSelection::root_cause ? " open" : "", badge, format_title(group),
               render_frames_html(*process, styles, group.front()->stack, group.front()->kernel_frames));
    }
    for (const TaskGroup& group : group_tasks(*process, groups)) {
      html.add("<details class='thread item'{}><summary>{}</summary><ol class=frames>{}</ol></details>",
               thread_selection == ThreadSelection::root_cause ? " open" : "", format_title(*process, group),
               render_frames_html(*process, styles, group.front()->stack, {}));
    }
  }
  return html;
}

HtmlBuilder render_stack_tree_html(const Snapshot& snapshot, const analysis::Rules& rules) {
  const std::set<pid_t> root_cause_tids = get_root_cause_tids(snapshot);
  StackTree tree;
  for (const auto& [process, groups] : group_threads(snapshot, ThreadSelection::all)) {
    const FrameStyles styles(*process, rules);
    for (const ThreadGroup& group : groups)
      tree.add(*process, styles, group,
               snapshot.is_on_first_node(*process) && root_cause_tids.contains(group.front()->tid));
  }
  HtmlBuilder html;
  tree.write_subtree(html, 0, 0);
  return html;
}

}  // namespace hangtrap::reports
