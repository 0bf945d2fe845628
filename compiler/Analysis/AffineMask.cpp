//===- AffineMask.cpp - Predicates as unions of affine conditions ---------===//

#include "compiler/Analysis/AffineMask.h"

#include "mlir/IR/Matchers.h"

using namespace attnc;
using Predicate = arith::CmpIPredicate;

namespace {
/// Positions stay below 2^31, so with these bounds an atom's terms stay below 2^53.
constexpr int64_t kMaxCoefficient = int64_t{1} << 20;
constexpr int64_t kMaxOffset = int64_t{1} << 53;
constexpr size_t kMaxClauses = 8;
constexpr size_t kMaxTerms = 32;
/// Steps of the analysis; shared operands could otherwise make it exponential.
constexpr int kBudget = 2000;

using Formula = SmallVector<Clause>;

/// After the two positions comes the quotient of the row.
constexpr size_t kQuotient = 2;

struct Linear {
  std::array<int64_t, 3> coefficients{};
  Value offset;
};

class Analyzer {
public:
  explicit Analyzer(attn::ScanOp scan)
      : builder(scan), loc(scan.getLoc()), block(scan.getPredicate().front()), scansColumns(scan.getAxis() == 1) {}

  /// Where a boolean tensor equals `wanted`.
  Formula analyze(Value value, bool wanted) {
    if (std::optional<Formula> formula = decompose(value, wanted))
      return *formula;
    return {Clause{{}, {{value, wanted}}}};
  }

private:
  Int integer(Value value) { return {builder, loc, value}; }
  Value getScalar(Value tensor) {
    Value scalar = getUniform(builder, tensor);
    return scalar && scalar.getParentBlock() != &block ? scalar : Value();
  }

  static std::optional<Formula> either(std::optional<Formula> lhs, const std::optional<Formula> &rhs) {
    if (!lhs || !rhs || lhs->size() + rhs->size() > kMaxClauses)
      return std::nullopt;
    lhs->append(*rhs);
    return lhs;
  }

  static std::optional<Formula> both(const std::optional<Formula> &lhs, const std::optional<Formula> &rhs) {
    if (!lhs || !rhs || lhs->size() * rhs->size() > kMaxClauses)
      return std::nullopt;
    Formula product;
    for (const Clause &first : *lhs) {
      for (const Clause &second : *rhs) {
        Clause &joined = product.emplace_back(first);
        joined.atoms.append(second.atoms);
        joined.opaque.append(second.opaque);
        if (joined.atoms.size() + joined.opaque.size() > kMaxTerms)
          return std::nullopt;
      }
    }
    return product;
  }

  std::optional<Linear> linearize(Value value) {
    if (!getElementTypeOrSelf(value).isInteger(64) || --budget < 0)
      return std::nullopt;
    if (Value scalar = getScalar(value))
      return Linear{{}, scalar};
    if (auto position = dyn_cast<BlockArgument>(value); position && position.getOwner() == &block) {
      Linear form{{}, Int(builder, loc, 0)};
      form.coefficients[position.getArgNumber()] = 1;
      return form;
    }
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<attn::FloorDivOp>(op) && scansColumns && op->getOperand(0) == block.getArgument(0)) {
      Value scalar = getScalar(op->getOperand(1));
      if (!scalar || (divisor && divisor != scalar))
        return std::nullopt;
      divisor = scalar;
      return Linear{{0, 0, 1}, Int(builder, loc, 0)};
    }
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
      return std::nullopt;
    std::optional<Linear> lhs = linearize(op->getOperand(0));
    std::optional<Linear> rhs = linearize(op->getOperand(1));
    if (!lhs || !rhs)
      return std::nullopt;
    int64_t scale = 1;
    int64_t sign = isa<arith::SubIOp>(op) ? -1 : 1;
    if (isa<arith::MulIOp>(op)) {
      APInt factor;
      if (!matchPattern(op->getOperand(1), m_ConstantInt(&factor)) || factor.abs().ugt(kMaxCoefficient))
        return std::nullopt;
      scale = factor.getSExtValue();
    }
    for (auto [sum, term] : llvm::zip(lhs->coefficients, rhs->coefficients)) {
      sum = sum * scale + sign * term;
      if (std::abs(sum) > kMaxCoefficient)
        return std::nullopt;
    }
    Int offset = integer(lhs->offset);
    if (isa<arith::MulIOp>(op))
      lhs->offset = offset * scale;
    else
      lhs->offset = sign < 0 ? offset - rhs->offset : offset + rhs->offset;
    return lhs;
  }

  /// lhs - rhs, as near as ±kMaxOffset allows. A user's "no limit" may well be the largest i64.
  Int subtractSaturating(Int lhs, Int rhs) {
    Int low = lhs.max(llvm::minIntN(64) + kMaxOffset) - kMaxOffset;
    Int high = lhs.min(llvm::maxIntN(64) - kMaxOffset) + kMaxOffset;
    return lhs - rhs.clamp(low, high);
  }

  /// Where large >= small + margin.
  std::optional<Formula> atLeast(Value large, Value small, int64_t margin) {
    if (--budget < 0)
      return std::nullopt;
    std::optional<Linear> lhs = linearize(large);
    std::optional<Linear> rhs = linearize(small);
    if (lhs && rhs) {
      Atom atom{{lhs->coefficients[0] - rhs->coefficients[0], lhs->coefficients[1] - rhs->coefficients[1]},
                subtractSaturating(integer(lhs->offset), integer(rhs->offset)) - margin};
      if (int64_t quotient = lhs->coefficients[kQuotient] - rhs->coefficients[kQuotient]) {
        if (std::exchange(atom.coefficients[0], quotient) != 0)
          return std::nullopt;
        atom.divisor = divisor;
      }
      return Formula{Clause{{atom}, {}}};
    }
    // This covers `abs` and `clamp` too.
    Operation *op = (lhs ? small : large).getDefiningOp();
    if (!isa_and_nonnull<arith::MaxSIOp, arith::MinSIOp>(op))
      return std::nullopt;
    auto with = [&](Value operand) { return lhs ? atLeast(large, operand, margin) : atLeast(operand, small, margin); };
    std::optional<Formula> first = with(op->getOperand(0));
    std::optional<Formula> second = with(op->getOperand(1));
    return isa<arith::MaxSIOp>(op) == lhs.has_value() ? both(first, second) : either(first, second);
  }

  std::optional<Formula> compare(Predicate predicate, Value lhs, Value rhs) {
    switch (predicate) {
    case Predicate::sge:
      return atLeast(lhs, rhs, 0);
    case Predicate::sgt:
      return atLeast(lhs, rhs, 1);
    case Predicate::sle:
      return atLeast(rhs, lhs, 0);
    case Predicate::slt:
      return atLeast(rhs, lhs, 1);
    case Predicate::eq:
    case Predicate::ne: {
      int64_t margin = predicate == Predicate::ne;
      std::optional<Formula> above = atLeast(lhs, rhs, margin);
      std::optional<Formula> below = atLeast(rhs, lhs, margin);
      return margin ? either(above, below) : both(above, below);
    }
    default:
      return std::nullopt;
    }
  }

  std::optional<Formula> decompose(Value value, bool wanted) {
    if (Value scalar = getScalar(value)) {
      if (APInt bit; matchPattern(scalar, m_ConstantInt(&bit)))
        return bit.getBoolValue() == wanted ? Formula(1) : Formula();
      Int number = integer(scalar).to(64);
      return Formula{Clause{{Atom{{}, wanted ? number - 1 : -number}}, {}}};
    }
    Operation *op = value.getDefiningOp();
    if (!op || --budget < 0)
      return std::nullopt;
    if (auto cmp = dyn_cast<arith::CmpIOp>(op))
      return compare(wanted ? cmp.getPredicate() : arith::invertPredicate(cmp.getPredicate()), cmp.getLhs(),
                     cmp.getRhs());
    if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
      return analyze(op->getOperand(0), !wanted);
    if (isa<arith::AndIOp, arith::OrIOp>(op)) {
      Formula lhs = analyze(op->getOperand(0), wanted);
      Formula rhs = analyze(op->getOperand(1), wanted);
      return isa<arith::AndIOp>(op) == wanted ? both(lhs, rhs) : either(lhs, rhs);
    }
    if (!isa<arith::SelectOp, arith::XOrIOp>(op))
      return std::nullopt;
    // a ^ b is `not b if a else b`.
    auto branch = [&](bool taken) {
      Formula condition = analyze(op->getOperand(0), taken);
      return both(condition, isa<arith::SelectOp>(op) ? analyze(op->getOperand(taken ? 1 : 2), wanted)
                                                      : analyze(op->getOperand(1), wanted != taken));
    };
    std::optional<Formula> yes = branch(true);
    return either(yes, branch(false));
  }

  OpBuilder builder;
  Location loc;
  Block &block;
  bool scansColumns;
  /// All quotients have the same one.
  Value divisor;
  int budget = kBudget;
};
} // namespace

SmallVector<Clause> attnc::findClauses(attn::ScanOp scan) {
  Analyzer analyzer(scan);
  return analyzer.analyze(scan.getPredicate().front().getTerminator()->getOperand(0), true);
}
