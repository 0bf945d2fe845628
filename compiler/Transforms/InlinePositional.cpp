//===- InlinePositional.cpp - Bias and score functions as arithmetic ------===//

#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {
#define GEN_PASS_DEF_INLINEPOSITIONALPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
/// Gives the function's value, with `arguments` before the positions.
template <typename Op> Value inlineFunction(IRRewriter &rewriter, Op op, SmallVector<Value> arguments) {
  rewriter.setInsertionPoint(op);
  int64_t axis = 0;
  for (Value tile : {op.getRows(), op.getColumns()}) {
    Value positions = createPositions(rewriter, op.getLoc(), tile.getDefiningOp<attn::TileOp>());
    arguments.push_back(createBroadcast(rewriter, op.getLoc(), positions, op.getType().getShape(), axis++));
  }
  Operation *yield = op.getBody()->getTerminator();
  rewriter.inlineBlockBefore(op.getBody(), op, arguments);
  Value value = yield->getOperand(0);
  rewriter.eraseOp(yield);
  return value;
}

struct InlinePositionalPass : attnc::impl::InlinePositionalPassBase<InlinePositionalPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation *op) {
      if (auto score = dyn_cast<attn::ScoreOp>(op))
        rewriter.replaceOp(op, inlineFunction(rewriter, score, {score.getSource()}));
      else if (auto bias = dyn_cast<attn::BiasOp>(op))
        rewriter.replaceOpWithNewOp<arith::AddFOp>(op, bias.getSource(), inlineFunction(rewriter, bias, {}));
    });
  }
};
} // namespace
