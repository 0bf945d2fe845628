//===- Error.h - Failures on their way to the C API -----------------------===//

#ifndef ATTNC_LIB_RUNTIME_ERROR_H
#define ATTNC_LIB_RUNTIME_ERROR_H

#include "attnc_runtime.h"

#include <sstream>
#include <stdexcept>
#include <string>

namespace attnc::runtime {

struct Error : std::runtime_error {
  Error(AttncStatus status, const std::string &message) : std::runtime_error(message), status(status) {}
  AttncStatus status;
};

template <typename... Parts> [[noreturn]] void fail(AttncStatus status, const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(status, message.str());
}

/// What attncLastError() gives on this thread.
std::string &lastError();

/// Runs the body of a function of the C API.
template <typename Body> AttncStatus guarded(const Body &body) noexcept {
  try {
    body();
    return ATTNC_OK;
  } catch (const Error &error) {
    lastError() = error.what();
    return error.status;
  } catch (const std::exception &error) {
    lastError() = error.what();
    return ATTNC_ERROR_INTERNAL;
  }
}

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_ERROR_H
