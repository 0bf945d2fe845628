//===- Library.h - The sources of attnc.library ---------------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_LIBRARY_H
#define ATTNC_COMPILER_FRONTEND_LIBRARY_H

#include "llvm/ADT/StringRef.h"

namespace attnc::frontend {

/// The text of a module that is built in, or null if none has this name.
const char *findLibrarySource(llvm::StringRef name);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_LIBRARY_H
