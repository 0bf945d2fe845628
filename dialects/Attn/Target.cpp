//===- Target.cpp - What each GPU architecture has ------------------------===//

#include "dialects/Attn/Target.h"

using namespace attnc;

ArrayRef<Target> attnc::getTargets() {
  constexpr int64_t kKiB = 1 << 10;
  constexpr int64_t kMiB = 1 << 20;
  static constexpr Target kTargets[] = {
      {"sm_80", 163 * kKiB, 24 * kMiB, /*hasWgmma=*/false, /*hasStmatrix=*/false},
      {"sm_86", 99 * kKiB, 4 * kMiB, /*hasWgmma=*/false, /*hasStmatrix=*/false},
      {"sm_89", 99 * kKiB, 24 * kMiB, /*hasWgmma=*/false, /*hasStmatrix=*/false},
      {kHopperArch, 227 * kKiB, 32 * kMiB, /*hasWgmma=*/true, /*hasStmatrix=*/true},
      {"sm_100", 227 * kKiB, 48 * kMiB, /*hasWgmma=*/false, /*hasStmatrix=*/true, /*scalarRegisters=*/28},
      {"sm_120", 99 * kKiB, 24 * kMiB, /*hasWgmma=*/false, /*hasStmatrix=*/true}};
  return kTargets;
}

FailureOr<const Target *> attnc::findTarget(StringRef name, Location loc) {
  ArrayRef<Target> targets = getTargets();
  if (const Target *found = std::ranges::find(targets, name, &Target::name); found != targets.end())
    return found;
  return emitError(loc) << "cannot compile for '" << name << "': the targets are "
                        << llvm::join(llvm::map_range(targets, [](const Target &each) { return each.name; }), ", ");
}

const Target &attnc::getTarget(Operation *op) {
  auto module = isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  auto name = module->getAttrOfType<StringAttr>(kTargetAttr);
  return **findTarget(name ? name.getValue() : StringRef(kHopperArch), op->getLoc());
}

LogicalResult attn::AttnDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kTargetAttr)
    return success();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  return name ? LogicalResult(findTarget(name, op->getLoc())) : op->emitError("a target is named by a string");
}
