//===- PositionFunction.cpp - The region of a mask, bias or score function -===//

#include "compiler/Analysis/PositionFunction.h"

#include "compiler/Analysis/Signature.h"

using namespace attnc;

Value attnc::getUniform(OpBuilder &builder, Value tensor) {
  if (!isa<TensorType>(tensor.getType()))
    return tensor;
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(builder, tensor.getLoc(), splat.getSplatValue<TypedAttr>());
  auto broadcast = tensor.getDefiningOp<attn::BroadcastOp>();
  return broadcast && broadcast.getAxes().empty() ? broadcast.getSource() : Value();
}

PositionFunction::PositionFunction(Block &body, size_t count)
    : block(&body), positions(body.getArguments().take_back(count)) {
  Operation *owner = body.getParentOp();
  DenseSet<StringAttr> written = findWrittenArrays(owner);
  for (auto [axis, position] : llvm::enumerate(positions)) {
    axes[position] = 1U << axis;
    pointwise.insert(position);
  }
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    auto gather = dyn_cast<attn::GatherOp>(op);
    if (op.getNumRegions() > 0 || (gather && written.contains(attn::getArrayName(gather.getArray()))))
      continue;
    if (llvm::none_of(op.getOperands(), [&](Value value) { return isInside(value); })) {
      op.moveBefore(owner);
    } else if ((gather || op.hasTrait<OpTrait::Elementwise>()) &&
               llvm::all_of(op.getOperands(), [&](Value value) { return isPointwise(value); })) {
      unsigned all = 0;
      for (Value operand : op.getOperands())
        all |= getAxes(operand);
      axes[op.getResult(0)] = all;
      pointwise.insert(op.getResult(0));
    }
  }
}

bool PositionFunction::isPointwise(Value value) const {
  if (isInside(value))
    return pointwise.contains(value);
  auto broadcast = value.getDefiningOp<attn::BroadcastOp>();
  SplatElementsAttr splat;
  return !isa<TensorType>(value.getType()) || (broadcast && broadcast.getAxes().empty()) ||
         matchPattern(value, m_Constant(&splat));
}

/// The ops within the block that a value needs, in their order.
static SmallVector<Operation *> findNeeded(const PositionFunction &function, Value value) {
  DenseSet<Value> needed{value};
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(function.getBlock())) {
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0))) {
      needed.insert_range(op.getOperands());
      ops.push_back(&op);
    }
  }
  return llvm::to_vector(llvm::reverse(ops));
}

void PositionFunction::collect(Value value, SetVector<Value> &inputs, SetVector<Operation *> &gathers) const {
  if (!isInside(value))
    inputs.insert(value);
  for (Operation *op : findNeeded(*this, value)) {
    inputs.insert_range(llvm::make_filter_range(op->getOperands(), [&](Value operand) { return !isInside(operand); }));
    if (isa<attn::GatherOp>(op))
      gathers.insert(op);
  }
}

Value PositionFunction::evaluate(OpBuilder &builder, Value value, ArrayRef<Value> at, ArrayRef<int64_t> shape,
                                 const IRMapping &mapping) const {
  IRMapping local;
  local.map(positions, at);
  auto get = [&](Value operand) {
    Value mapped = (isInside(operand) ? local : mapping).lookupOrDefault(operand);
    return isInside(operand) || !isa<TensorType>(operand.getType())
               ? mapped
               : createBroadcast(builder, operand.getLoc(), getUniform(builder, mapped), shape);
  };
  for (Operation *op : findNeeded(*this, value)) {
    SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), get);
    Operation *copy = builder.clone(*op, local);
    copy->setOperands(operands);
    copy->getResult(0).setType(attn::getDataType(shape, getElementTypeOrSelf(op->getResult(0))));
  }
  return get(value);
}

Value attnc::getVector(Value matrix, int64_t axis) {
  auto broadcast = matrix.getDefiningOp<attn::BroadcastOp>();
  bool matches = broadcast && broadcast.getAxes() == ArrayRef(axis) &&
                 attn::getShape(broadcast.getSource())[0] == attn::getShape(matrix)[axis];
  return matches ? broadcast.getSource() : Value();
}
