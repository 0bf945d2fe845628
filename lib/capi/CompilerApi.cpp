//===- CompilerApi.cpp - The compiler's C API -----------------------------===//

#include "attnc.h"

#include "compiler/Analysis/Signature.h"
#include "compiler/Driver/Kernel.h"
#include "compiler/Driver/Pipelines.h"
#include "compiler/Evaluator/Evaluator.h"
#include "compiler/Target/Json.h"
#include "lib/runtime/Error.h"
#include "lib/runtime/Signature.h"

#include <nlohmann/json.hpp>

#include <mutex>

using namespace attnc;
using runtime::guarded;

namespace {
/// What a program and its kernels share.
struct Workshop {
  Workshop() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<attn::AttnDialect>();
    context.printOpOnDiagnostic(false);
  }

  /// Runs a step of the compiler, whose errors become an exception. Gives its remarks.
  std::string run(function_ref<LogicalResult()> step) {
    std::scoped_lock lock(mutex);
    std::array<std::string, 2> texts;
    ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
      llvm::raw_string_ostream os(texts[diagnostic.getSeverity() == DiagnosticSeverity::Error]);
      program.getSources().render(diagnostic, os);
    });
    if (failed(step()))
      throw runtime::Error(ATTNC_ERROR_SOURCE, texts[1]);
    return texts[0];
  }

  Attribute list(ArrayRef<std::string> names) {
    return Builder(&context).getStrArrayAttr(SmallVector<StringRef>(names));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  frontend::Program program{&context};
  std::mutex mutex;
};
} // namespace

struct AttncProgram {
  std::shared_ptr<Workshop> workshop = std::make_shared<Workshop>();
  std::string contents;
};

struct AttncKernel {
  std::shared_ptr<Workshop> workshop;
  std::optional<Kernel> kernel;
  std::string json;
  runtime::Signature signature;
};

struct AttncOutput {
  std::string data, explanation;
};

/// Calls `use` with a call's arguments, and with the kernel before or after the tile passes.
static void withInputs(AttncKernel *kernel, std::span<const AttncArgument> arguments, bool optimized,
                       function_ref<LogicalResult(attn::KernelOp, const evaluator::Inputs &)> use) {
  runtime::Binding binding = kernel->signature.bind(arguments, kDLCPU);
  evaluator::Inputs inputs;
  for (const auto &[name, value] : binding.integers)
    inputs.integers[name] = value;
  for (auto [parameter, bound] : llvm::zip(kernel->signature.parameters, binding.arguments)) {
    inputs.arrays[parameter.name] = {bound.data, bound.shape, bound.strides};
    inputs.reals[parameter.name] = bound.real;
  }
  kernel->workshop->run([&] {
    if (!optimized)
      return use(kernel->kernel->getSource(), inputs);
    FailureOr<OwningOpRef<ModuleOp>> module = kernel->kernel->optimize();
    return failed(module) ? failure() : use(*(*module)->getOps<attn::KernelOp>().begin(), inputs);
  });
}

const char *attncVersion() { return ATTNC_VERSION; }

AttncStatus attncProgramCreate(const char *text, size_t textSize, const char *fileName, AttncProgram **program) {
  return guarded([&] {
    auto created = std::make_unique<AttncProgram>();
    Workshop &shop = *created->workshop;
    shop.run([&] {
      return shop.program.load(fileName ? fileName : "<source>",
                               text ? std::optional(StringRef(text, textSize)) : std::nullopt);
    });
    created->contents =
        toJson(DictionaryAttr::get(&shop.context, {{"kernels", shop.list(shop.program.getKernelNames())},
                                                   {"functions", shop.list(shop.program.getFunctionNames())}}));
    *program = created.release();
  });
}

void attncProgramDestroy(AttncProgram *program) { delete program; }

const char *attncProgramContents(const AttncProgram *program) { return program->contents.c_str(); }

AttncStatus attncKernelCreate(AttncProgram *program, const char *name, const AttncKeyword *keywords,
                              size_t keywordCount, AttncKeywordMode mode, AttncKernel **kernel) {
  return guarded([&] {
    frontend::Request request{.kernel = name ? name : "", .wholeCall = mode == ATTNC_KEYWORDS_CALL};
    for (const AttncKeyword &keyword : std::span(keywords, keywordCount))
      request.keywords.push_back(
          {keyword.name, keyword.value ? std::optional<std::string>(keyword.value) : std::nullopt});
    auto created = std::make_unique<AttncKernel>(program->workshop);
    Workshop &shop = *program->workshop;
    shop.run([&] {
      created->kernel = Kernel::create(shop.program, request);
      if (!created->kernel)
        return failure();
      NamedAttrList fields(describeSignature(created->kernel->getSource()));
      fields.set("constants", shop.list(created->kernel->getConstants()));
      created->json = toJson(fields.getDictionary(&shop.context));
      return success();
    });
    created->signature = runtime::Signature(nlohmann::json::parse(created->json));
    *kernel = created.release();
  });
}

void attncKernelDestroy(AttncKernel *kernel) { delete kernel; }

const char *attncKernelSignature(const AttncKernel *kernel) { return kernel->json.c_str(); }

AttncStatus attncKernelCompile(AttncKernel *kernel, const char *arch, const char *schedule, const char *emit,
                               AttncOutput **output) {
  return guarded([&] {
    CompileOptions options;
    for (auto [given, option] : {std::pair{arch, &options.arch}, {schedule, &options.schedule}, {emit, &options.emit}})
      if (given)
        *option = given;
    FailureOr<std::string> data;
    std::string explanation =
        kernel->workshop->run([&] { return LogicalResult(data = kernel->kernel->compile(options)); });
    *output = new AttncOutput{std::move(*data), std::move(explanation)};
  });
}

const char *attncOutputData(const AttncOutput *output) { return output->data.c_str(); }
size_t attncOutputSize(const AttncOutput *output) { return output->data.size(); }
const char *attncOutputExplanation(const AttncOutput *output) { return output->explanation.c_str(); }
void attncOutputDestroy(AttncOutput *output) { delete output; }

AttncStatus attncKernelEvaluate(AttncKernel *kernel, const AttncArgument *arguments, size_t argumentCount,
                                AttncEvaluation evaluation) {
  return guarded([&] {
    withInputs(kernel, {arguments, argumentCount}, evaluation == ATTNC_EVALUATE_OPTIMIZED,
               [&](attn::KernelOp op, const evaluator::Inputs &inputs) {
                 llvm::raw_fd_ostream os(fileno(stdout), /*shouldClose=*/false);
                 LogicalResult result =
                     evaluator::evaluate(op, inputs,
                                         evaluation == ATTNC_EVALUATE_EVERY_TILE ? evaluator::Visit::EveryTile
                                                                                 : evaluator::Visit::KeptTiles,
                                         os);
                 // A stream that is destroyed with an error ends the process.
                 os.flush();
                 os.clear_error();
                 return result;
               });
  });
}

AttncStatus attncKernelCountOperations(AttncKernel *kernel, const AttncArgument *arguments, size_t argumentCount,
                                       int64_t *operations) {
  return guarded([&] {
    withInputs(kernel, {arguments, argumentCount}, /*optimized=*/true,
               [&](attn::KernelOp op, const evaluator::Inputs &inputs) {
                 *operations = evaluator::countDotOperations(op, inputs).value_or(-1);
                 return success();
               });
  });
}
