//===- Cache.cpp - attnc cache --------------------------------------------===//

#include "compiler/Driver/Cache.h"
#include "tools/attnc/Commands.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <iostream>

using namespace attnc;

void cli::listCache() {
  std::vector<std::string> paths = cache::list();
  for (const std::string &path : paths) {
    std::optional<cache::Entry> entry = cache::read(path);
    std::cout << (entry ? llvm::formatv("{0,6} KiB  {1}", entry->ptx.size() / 1024, entry->title).str()
                        : "   damaged  " + path)
              << '\n';
  }
  std::cout << paths.size() << (paths.size() == 1 ? " entry in " : " entries in ") << cache::getDirectory() << '\n';
}

void cli::clearCache() {
  std::vector<std::string> paths = cache::list();
  for (const std::string &path : paths)
    if (std::error_code error = llvm::sys::fs::remove(path))
      runtime::fail(ATTNC_ERROR_ARGUMENT, "cannot remove '", path, "': ", error.message());
  std::cout << "removed " << paths.size() << (paths.size() == 1 ? " entry from " : " entries from ")
            << cache::getDirectory() << '\n';
}
