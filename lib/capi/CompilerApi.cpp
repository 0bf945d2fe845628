//===- CompilerApi.cpp - The compiler's C API -----------------------------===//

#include "attnc.h"

#include "compiler/Analysis/Signature.h"
#include "compiler/Driver/Cache.h"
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
};

struct AttncOutput {
  std::string data, explanation;
};

enum class Form : uint8_t { Source, Optimized, Traced };

/// Calls `use` with a call's arguments, and with the kernel before or after the tile passes. Gives their remarks.
static std::string withInputs(AttncKernel *kernel, std::span<const AttncArgument> arguments, Form form,
                              function_ref<LogicalResult(attn::KernelOp, const evaluator::Inputs &)> use) {
  bool optimized = form != Form::Source;
  return kernel->workshop->run([&] {
    FailureOr<OwningOpRef<ModuleOp>> module =
        optimized ? kernel->kernel->optimize(form == Form::Traced) : OwningOpRef<ModuleOp>();
    if (failed(module))
      return failure();
    attn::KernelOp op = optimized ? *(*module)->getOps<attn::KernelOp>().begin() : kernel->kernel->getSource();
    runtime::Signature signature(nlohmann::json::parse(toJson(describeSignature(op))));
    runtime::Binding binding = signature.bind(arguments, kDLCPU);
    // Scratch that is read before it is written shows as NaN or -1.
    runtime::WorkspaceLayout layout = signature.layOut(binding, 0);
    std::string workspace(layout.cleared, '\0');
    workspace.resize(layout.bytes, '\xFF');
    layout.place(binding, workspace.data());

    evaluator::Inputs inputs;
    DenseMap<Attribute, int64_t> integers;
    inputs.getInteger = [&](Attribute expression) {
      auto [entry, isNew] = integers.try_emplace(expression);
      if (isNew)
        entry->second = runtime::Expression(nlohmann::json::parse(toJson(expression))).evaluate(binding.integers);
      return entry->second;
    };
    for (auto [index, bound] : llvm::enumerate(binding.arguments)) {
      inputs.arrays[signature.at(index).name] = {bound.data, bound.shape, bound.strides};
      inputs.reals[signature.at(index).name] = bound.real;
    }
    return use(op, inputs);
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
    *kernel = created.release();
  });
}

void attncKernelDestroy(AttncKernel *kernel) { delete kernel; }

const char *attncKernelSignature(const AttncKernel *kernel) { return kernel->json.c_str(); }

const char *attncTargetName(size_t index) {
  return index < getTargets().size() ? getTargets()[index].name.data() : nullptr;
}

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

/// As in "attention(q: bf16[B, H, M, 128], ...)", with the names of the other arguments.
static std::string makeTitle(const std::string &json) {
  runtime::Signature signature(nlohmann::json::parse(json));
  SmallVector<std::string> parts;
  for (const runtime::Parameter &parameter : signature.parameters)
    parts.push_back(parts.empty() && parameter.isTensor
                        ? parameter.name + ": " + std::string(parameter.type.name) + parameter.describeShape()
                        : parameter.name);
  return signature.kernel + "(" + llvm::join(parts, ", ") + ")";
}

AttncStatus attncKernelCompileCached(AttncKernel *kernel, const char *arch, const char *schedule,
                                     AttncOutput **output) {
  return guarded([&] {
    std::vector<std::string> inputs = kernel->kernel->listInputs();
    inputs.insert(inputs.end(), {arch ? arch : CompileOptions().arch, schedule ? schedule : ""});
    std::string path = cache::getPath(inputs);
    if (std::optional<cache::Entry> entry = cache::read(path)) {
      *output = new AttncOutput{std::move(entry->ptx), std::move(entry->explanation)};
      return;
    }
    if (AttncStatus status = attncKernelCompile(kernel, arch, schedule, nullptr, output))
      throw runtime::Error(status, attncLastError());
    cache::write(path, {makeTitle(kernel->json), (*output)->explanation, (*output)->data});
  });
}

const char *attncOutputData(const AttncOutput *output) { return output->data.c_str(); }
size_t attncOutputSize(const AttncOutput *output) { return output->data.size(); }
const char *attncOutputExplanation(const AttncOutput *output) { return output->explanation.c_str(); }
void attncOutputDestroy(AttncOutput *output) { delete output; }

AttncStatus attncKernelEvaluate(AttncKernel *kernel, const AttncArgument *arguments, size_t argumentCount,
                                AttncEvaluation evaluation) {
  return guarded([&] {
    withInputs(
        kernel, {arguments, argumentCount}, evaluation == ATTNC_EVALUATE_OPTIMIZED ? Form::Optimized : Form::Source,
        [&](attn::KernelOp op, const evaluator::Inputs &inputs) {
          llvm::raw_fd_ostream os(fileno(stdout), /*shouldClose=*/false);
          LogicalResult result = evaluator::evaluate(
              op, inputs,
              evaluation == ATTNC_EVALUATE_EVERY_TILE ? evaluator::Visit::EveryTile : evaluator::Visit::KeptTiles, os);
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
    withInputs(kernel, {arguments, argumentCount}, Form::Optimized,
               [&](attn::KernelOp op, const evaluator::Inputs &inputs) {
                 *operations = evaluator::countDotOperations(op, inputs, llvm::nulls()).value_or(-1);
                 return success();
               });
  });
}

AttncStatus attncKernelTraceTiles(AttncKernel *kernel, const AttncArgument *arguments, size_t argumentCount,
                                  AttncOutput **output) {
  return guarded([&] {
    std::string lines;
    llvm::raw_string_ostream os(lines);
    std::string explanation = withInputs(
        kernel, {arguments, argumentCount}, Form::Traced,
        [&](attn::KernelOp op, const evaluator::Inputs &inputs) -> LogicalResult {
          if (!holds<attn::PrintOp>(op))
            return emitError(op.getLoc(), "this kernel has no al.visible, and so no mask");
          if (!evaluator::countDotOperations(op, inputs, os))
            return emitError(op.getLoc(), "the tiles that this kernel visits depend on what it computes from tiles");
          return success();
        });
    *output = new AttncOutput{std::move(lines), std::move(explanation)};
  });
}
