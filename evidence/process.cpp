#include "evidence/process.hpp"

namespace hangtrap {

std::string format_call(const BlockingCall& call) {
  std::string text = call.name;
  if (!call.request.empty()) text += ' ' + call.request;
  if (!call.target.empty()) text += " on " + call.target;
  return text;
}

}  // namespace hangtrap
