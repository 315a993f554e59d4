// A libhiprtc.so for the libamdhip64 double. Its code objects only list the kernels of the source.
#include <sstream>
#include <string>

namespace {

constexpr int compilation_error = 6;

struct Program {
  std::string source, code, log;
};

int store_size(size_t* size, const std::string& text) {
  return *size = text.size(), 0;
}

int copy_text(char* destination, const std::string& text) {
  return text.copy(destination, text.size()), 0;
}

}  // namespace

extern "C" {

const char* hiprtcGetErrorString(int result) {
  return result == compilation_error ? "HIPRTC_ERROR_COMPILATION" : "HIPRTC_SUCCESS";
}

int hiprtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
  return *program = new Program{source}, 0;
}

int hiprtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int hiprtcCompileProgram(Program* program, int option_count, const char** options) {
  for (int index = 0; index < option_count; ++index) {
    if (options[index][0] != '-')
      program->log += std::string("error: no such file: ") + options[index] + '\n';
  }
  std::istringstream tokens(program->source);
  for (std::string token, type, name; tokens >> token;) {
    if (token == "__global__" && tokens >> type >> name) program->code += ".entry " + name + '\n';
  }
  if (program->code.empty()) program->log += "error: the source has no kernel\n";
  return program->log.empty() ? 0 : compilation_error;
}

int hiprtcGetProgramLogSize(Program* program, size_t* size) {
  return store_size(size, program->log);
}
int hiprtcGetProgramLog(Program* program, char* log) {
  return copy_text(log, program->log);
}
int hiprtcGetCodeSize(Program* program, size_t* size) {
  return store_size(size, program->code);
}
int hiprtcGetCode(Program* program, char* code) {
  return copy_text(code, program->code);
}

}  // extern "C"
