//===- IntegerRanges.cpp - What is known of the size of each i64 --------------------------------------------------===//

#include "compiler/Analysis/IntegerRanges.h"

#include "mlir/Analysis/DataFlow/IntegerRangeAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"

using namespace attnc;

DenseMap<Value, IntegerRange> attnc::findIntegerRanges(Operation *root) {
  DenseMap<Value, IntegerRange> ranges;
  DataFlowSolver solver;
  dataflow::loadBaselineAnalyses(solver);
  solver.load<dataflow::IntegerRangeAnalysis>();
  if (failed(solver.initializeAndRun(root)))
    return ranges;
  root->walk([&](Operation *op) {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      const auto *state = solver.lookupState<dataflow::IntegerValueRangeLattice>(value);
      if (getElementTypeOrSelf(value).isInteger(64) && state && !state->getValue().isUninitialized())
        ranges[value] = {state->getValue().getValue().smin().getSExtValue(),
                         state->getValue().getValue().smax().getSExtValue()};
    }
  });
  return ranges;
}
