//===- ShowMask.cpp - attnc show-mask -------------------------------------===//

#include "tools/attnc/Call.h"
#include "tools/attnc/TileMap.h"

#include <iostream>

using namespace attnc;
using namespace attnc::cli;

void cli::showMask(const Options &given) {
  Options options = given;
  std::string appended;
  if (!options.mask.empty()) {
    options.kernel = "attnc_attention";
    options.defines.insert(options.defines.begin(), {"mask=" + options.mask, "lse=None"});
    appended = "\nfrom attnc.library import attention as " + options.kernel + "\n";
  }
  Owned<AttncKernel> kernel = loadKernel(options, appended);
  Call call(kernel.get(), options, Call::Purpose::Mask);
  Arguments arguments(call);
  AttncOutput *traced = nullptr;
  require(attncKernelTraceTiles(kernel.get(), arguments.list.data(), arguments.list.size(), &traced));
  Owned<AttncOutput> output(traced, attncOutputDestroy);
  if (options.explain)
    std::cerr << attncOutputExplanation(traced);

  TileMap map(attncOutputData(traced), options.at);
  if (!options.output.empty())
    writeFile(options.output, map.drawSvg());
  std::cout << map.drawText() << map.summarize() << '\n';
}
