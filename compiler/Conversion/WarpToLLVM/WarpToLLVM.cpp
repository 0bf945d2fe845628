//===- WarpToLLVM.cpp - A stage as a PTX entry ----------------------------===//
//
// Each role is emitted as one thread's scalar program, in the arith, math, scf and
// nvvm dialects. Upstream patterns then take that to the llvm dialect.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Signature.h"
#include "compiler/Conversion/Passes.h"
#include "compiler/Conversion/WarpToLLVM/Mailbox.h"
#include "dialects/Attn/Target.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"

#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace attnc {
#define GEN_PASS_DEF_WARPTOLLVMPASS
#include "compiler/Conversion/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// The period of the widest swizzle.
constexpr unsigned kSharedAlignment = 1024;
constexpr int64_t kCounterBytes = 4;

void emitRole(Thread &thread, RoleOp role, const Int &warp, Mailbox *mailbox) {
  auto first = static_cast<int64_t>(role.getFirst());
  auto count = static_cast<int64_t>(role.getWarps());
  if (std::optional<uint64_t> registers = role.getRegisters()) {
    bool more = std::cmp_greater(*registers, kBlockRegisters / kWarpLanes / role.getParentOp().getNumWarps());
    NVVM::SetMaxRegisterOp::create(thread, *registers,
                                   more ? NVVM::SetMaxRegisterAction::increase : NVVM::SetMaxRegisterAction::decrease);
  }
  thread.role = role;
  thread.warp = warp - first;
  thread.mailbox = mailbox;
  auto emitBody = [&] {
    thread.emit(*role.getBody());
    // Shared memory must outlive the copies that read it.
    if (holds<CopyOutOp>(role))
      NVVM::CpAsyncBulkWaitGroupOp::create(thread, 0, thread.getUnitAttr());
    if (mailbox)
      thread.when(mailbox->isNeeded(), [&] { mailbox->close(); });
  };
  auto serve = [&] {
    if (mailbox)
      thread.when(mailbox->isNeeded(), [&] { mailbox->serve(); });
  };
  auto emitOthers = [&] {
    RoleOp guest = findGuest(role);
    if (!guest)
      return serve();
    thread.when(warp < static_cast<int64_t>(guest.getFirst()), serve, [&] { emitRole(thread, guest, warp, nullptr); });
  };
  // All lanes run even an elected role. ptxas then keeps its scalars in uniform registers, and it may have only 24
  // others.
  thread.when(count % kGroupWarps == 0 || count == role.getParentOp().getNumWarps()
                  ? thread.constant(1, 1)
                  : thread.integer(thread.warp) < count,
              emitBody, emitOthers);
}

bool isDependent(Operation *stage) { return stage && stage->getPrevNode() && getTarget(stage).hasStmatrix; }

void syncCluster(Thread &thread) {
  NVVM::ClusterArriveRelaxedOp::create(thread, UnitAttr());
  NVVM::ClusterWaitOp::create(thread, UnitAttr());
}

void emitRoles(Thread &thread, StageOp stage) {
  std::optional<Mailbox> mailbox;
  for (auto role : stage.getOps<RoleOp>())
    if (holds<CopyInOp>(role))
      mailbox.emplace(thread, role);
  if (!stage.getOps<BarriersOp>().empty()) {
    if (getTarget(stage).hasWgmma)
      NVVM::FenceMbarrierInitOp::create(thread);
    if (stage.getPaired())
      syncCluster(thread);
    else
      NVVM::Barrier0Op::create(thread);
  }
  // A stage may start while the one before it ends, and so waits here for its writes.
  if (isDependent(stage))
    NVVM::GriddepcontrolOp::create(thread, NVVM::GridDepActionKind::wait);
  if (isDependent(stage->getNextNode()))
    NVVM::GriddepcontrolOp::create(thread, NVVM::GridDepActionKind::launch_dependents);
  Int id = thread.integer(NVVM::ThreadIdXOp::create(thread, thread.getI32Type()));
  thread.lane = id % kWarpLanes;
  // The shuffle shows ptxas that this is uniform.
  Int warp = thread.integer(thread.shuffle(NVVM::ShflKind::idx, id / kWarpLanes, thread.constant(0)));
  OpBuilder::InsertionGuard guard(thread);
  DenseSet<Operation *> guests;
  for (auto role : stage.getOps<RoleOp>()) {
    if (guests.contains(role))
      continue;
    if (std::cmp_equal(role.getWarps(), stage.getNumWarps()))
      return emitRole(thread, role, warp, nullptr);
    // All the warps of a warpgroup must change their registers together.
    auto end = static_cast<int64_t>(llvm::alignTo(role.getFirst() + role.getWarps(), kGroupWarps));
    auto branch = scf::IfOp::create(
        thread, (warp - static_cast<int64_t>(role.getFirst())).within(end - static_cast<int64_t>(role.getFirst())),
        /*withElseRegion=*/true);
    thread.setInsertionPointToStart(branch.thenBlock());
    emitRole(thread, role, warp, holds<CopyInOp>(role) ? &mailbox.value() : nullptr);
    thread.setInsertionPointToStart(branch.elseBlock());
    if (RoleOp guest = findGuest(role))
      guests.insert(guest);
  }
}

void emitStage(OpBuilder &builder, StageOp stage, StringRef name, int64_t counterOffset) {
  auto function = LLVM::LLVMFuncOp::create(builder, stage.getLoc(), name,
                                           LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(), {}));
  Thread thread(function, counterOffset);

  for (Operation &op : *stage.getBody())
    if (!isa<RoleOp>(op))
      thread.emit(&op);
  emitRoles(thread, stage);
  // Shared memory must outlive the other block's arrivals on it.
  if (stage.getPaired())
    syncCluster(thread);
  LLVM::ReturnOp::create(thread, ValueRange());

  auto threads = static_cast<int32_t>(stage.getNumWarps() * kWarpLanes);
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  // ptxas ignores setmaxnreg without these.
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(), builder.getDenseI32ArrayAttr(threads));
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), builder.getI32IntegerAttr(1));
  NamedAttrList entry({{"name", function.getSymNameAttr()},
                       {"threads", builder.getI64IntegerAttr(threads)},
                       {"shared_bytes", stage.getSharedBytesAttr()},
                       {"items", stage.getItems()},
                       {"parameters", thread.parameters.finish()}});
  if (stage.getSchedule().getWarpMma())
    entry.set("persistent", builder.getBoolAttr(false));
  if (isDependent(stage))
    entry.set("dependent", builder.getBoolAttr(true));
  if (stage.getPaired()) {
    function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(), builder.getDenseI32ArrayAttr(kClusterBlocks));
    entry.set("cluster", builder.getI64IntegerAttr(kClusterBlocks));
  }
  function->setAttr(kEntryAttr, entry.getDictionary(builder.getContext()));
}

LogicalResult emitKernel(attn::KernelOp kernel) {
  OpBuilder builder(kernel);
  LLVM::GlobalOp::create(builder, kernel.getLoc(), LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External, kSharedSymbol, Attribute(), kSharedAlignment,
                         /*addrSpace=*/3);
  // A name in the language may have any letters, and one in PTX may not.
  std::string prefix = "attnc_" + kernel.getSymName().str() + "_";
  std::ranges::replace_if(prefix, [](char letter) { return !llvm::isAlnum(letter); }, '_');
  int64_t workspace = 0;
  for (auto [index, op] : llvm::enumerate(*kernel.getBody())) {
    auto stage = dyn_cast<StageOp>(op);
    if (!stage || !stage.getSharedBytes())
      return op.emitOpError("is not a stage whose shared memory has been allocated");
    emitStage(builder, stage, prefix + std::to_string(index), workspace);
    workspace += stage.getSchedule().getBalance() ? kCounterBytes : 0;
  }
  NamedAttrList signature(describeSignature(kernel));
  signature.set("counters", builder.getI64IntegerAttr(workspace));
  kernel->getParentOp()->setAttr(kSignatureAttr, signature.getDictionary(kernel.getContext()));
  kernel.erase();
  return success();
}

LogicalResult convertScalars(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateMathPolynomialApproximationPatterns(
      patterns, [](StringRef name) { return name == "math.tanh" || name == "math.erf"; }, 2);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateNVVMToLLVMConversionPatterns(patterns);
  LLVMConversionTarget target(*context);
  target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
    auto written = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
    return !written || written.hasIntrinsic();
  });
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns), {.allowPatternRollback = false});
}

struct WarpToLLVMPass : attnc::impl::WarpToLLVMPassBase<WarpToLLVMPass> {
  void runOnOperation() override {
    auto kernels = getOperation().getOps<attn::KernelOp>();
    if (!llvm::hasSingleElement(kernels))
      emitError(getOperation().getLoc(), "an artifact holds exactly one kernel");
    if (!llvm::hasSingleElement(kernels) || failed(emitKernel(*kernels.begin())) ||
        failed(convertScalars(getOperation())))
      signalPassFailure();
  }
};
} // namespace
