// Formulas as text and as expressions.

#include <bit>

#include <gmock/gmock.h>

#include "lib/formula/node.h"
#include "lib/support/inside.h"
#include "test/support/expect_always.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"

namespace kiln {
namespace {

using test::pick;
using test::pick_between;
using testing::ElementsAre;

void expect_refused(const std::string& text, const std::string& cause,
                    const std::vector<FormulaParameter>& parameters = {}) {
  EXPECT_THAT([&] { Formula::parse(text, parameters); }, refused(cause)) << text.substr(0, 80);
}

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

// Text.

TEST(FormulaText, IsPrintedWithTheParenthesesThatItNeeds) {
  const auto printed = [](std::string_view text) { return Formula::parse(text).text(); };
  EXPECT_EQ(printed(" silu (\n\tgate )*clamp(up,-7.0,.7e1)\r\n"), "silu(gate) * clamp(up, -7, 7)");
  EXPECT_EQ(printed("((x-1)-(x-2))+(x*3)"), "x - 1 - (x - 2) + x * 3");
  EXPECT_EQ(printed("-(x*2)/(-x)--(-0.1)"), "-(x * 2) / -x - 0.1");
  EXPECT_EQ(printed("(x<1)>=(x+1e-3)"), "(x < 1) >= x + 0.001");
}

TEST(FormulaText, AnErrorShowsItsPlace) {
  expect_refused(
      "x + * 2",
      "at column 5: expected a number, a name or '(', but found '*'\n  x + * 2\n      ^");
  expect_refused("x +\n\t2 2\n+ 1",
                 "at line 2, column 4: expected an operator, but found '2'\n   2 2\n     ^");
  expect_refused("x\x1b[2J", "column 2: the byte 0x1b is not printable ASCII\n  x?[2J\n   ^");
  expect_refused(
      repeat("x+", 100) + "$" + repeat("x+", 100),
      "\n  ..." + repeat("x+", 20) + "$" + repeat("x+", 19) + "x...\n" + repeat(" ", 45) + "^");
}

TEST(FormulaText, AnErrorNamesItsCause) {
  expect_refused("", "column 1: expected a number, a name or '(', but found the end");
  expect_refused("(x", "column 3: expected an operator or ')', but found the end");
  expect_refused("x)", "column 2: expected an operator, but found ')'");
  expect_refused("min(x 1)", "column 7: expected an operator, ',' or ')'");
  expect_refused("1 + 2x", "column 5: '2x' is not a number");
  expect_refused("x * 1e39", "column 5: '1e39' is outside the range of f32");
  expect_refused("x * y", "column 5: unknown name 'y'; use one of x, gate, up, a,", {{"a", 1}});
  expect_refused("sin(x)", "column 1: unknown function 'sin'; use one of where, abs,");
  expect_refused("exp * x", "column 1: 'exp' is a function");
  expect_refused("1 + clamp(x, 1)", "column 5: 'clamp' takes 3 arguments, but has 2");
  expect_refused("exp()", "'exp' takes 1 argument, but has 0");
  expect_refused("x^2", "column 2: expected an operator, but found '^'; there is no power");
  expect_refused("x ** 2", "column 3: expected an operator, but found '**'; there is no power");
  expect_refused("x == 2", "the comparisons are");
  expect_refused("0 < x < 1", "column 7: comparisons do not chain");
}

TEST(FormulaText, HasLimits) {
  EXPECT_EQ(Formula::parse("x" + repeat(" ", 4095)).text(), "x");
  expect_refused("x" + repeat(" ", 4096), "has 4097 bytes, but may have at most 4096");
  EXPECT_EQ(Formula::parse(repeat("(", 64) + "x" + repeat(")", 64)).text(), "x");
  expect_refused(repeat("(", 4000), "column 65: parentheses are nested more than 64 deep");
  expect_refused(repeat("-", 4000) + "x", "nested more than 64 deep");
  EXPECT_EQ(Inside::node(Formula::parse("-x" + repeat("+x", 255)).expression()).nodes, 512);
  expect_refused("x" + repeat("+x", 256), "column 512: the expression has more than 512");
}

// Expressions and formulas.

TEST(Expr, HasTheLimitsOfText) {
  Expr deep = Expr::x();
  for (int i = 0; i < 64; ++i) deep = -1 - deep;
  EXPECT_EQ(Formula::parse(Formula(deep).text()), Formula(deep));
  EXPECT_THAT([&] { exp(deep); }, refused("nested more than 64 deep"));

  Expr shared = Expr::parameter(repeat("a", 32), 0);
  for (int i = 0; i < 8; ++i) shared = shared * shared;
  EXPECT_THAT([&] { return shared + shared; }, refused("counted with repeats"));

  Expr wordy = Expr::x();
  for (int i = 0; i < 120; ++i) wordy = wordy + Expr::parameter(repeat("a", 32), 0);
  EXPECT_THAT([&] { return Formula(wordy); }, refused("4201 bytes when it is printed"));
  EXPECT_THAT([] { return Expr(1e39); }, refused("must be finite in f32"));
}

TEST(Formula, UsesOneKindOfInput) {
  EXPECT_TRUE(Formula(Expr::up()).gated());
  EXPECT_EQ(Formula(Expr::x(), Pairing::Interleaved), Formula(Expr::x()));
  expect_refused("x * up", "uses x beside gate or up");
  expect_refused("1 + a", "uses no input", {{"a", 1}});
}

TEST(Formula, OrdersItsParametersByUseOrAsDeclared) {
  const FormulaParameter a = {"a", 1};
  const FormulaParameter b = {"b", 2};
  const Expr twice = Expr::parameter("b", 2);
  EXPECT_THAT(Formula(twice * Expr::x() + Expr::parameter("a", 1) * twice).parameters(),
              ElementsAre(b, a));
  EXPECT_THAT(Formula::parse("b * x", {a, b}).parameters(), ElementsAre(a, b));
}

TEST(Formula, RefusesBadParameters) {
  for (const std::string& name : std::vector<std::string>{"", "1a", "a b", repeat("a", 33)}) {
    expect_refused("x", "a name is 1 to 32 letters", {{name, 0}});
  }
  expect_refused("x", "the name of an input", {{"up", 0}});
  expect_refused("x", "'a' is NaN", {{"a", kNan}});
  expect_refused("x", "'a' is declared more than once", {{"a", 0}, {"a", 0}});
  EXPECT_THAT([] { Expr::parameter("exp", 0); }, refused("the name of a function"));
  EXPECT_THAT([] { Formula(Expr::parameter("a", 1) * Expr::x() + Expr::parameter("a", 2)); },
              refused("'a' has the values 1 and 2"));
  Expr sum = Expr::x();
  for (const char name : std::string_view("abcdefghi")) sum = sum + Expr::parameter({&name, 1}, 0);
  EXPECT_THAT([&] { return Formula(sum); }, refused("has 9 parameters, but may have at most 8"));
}

TEST(Formula, EveryFunctionOfCppIsThatOfText) {
  const Expr x = Expr::x();
  EXPECT_EQ(Formula(where(x < 1, -x + 2 - 3, x * 4 / 5) + (x > 1) + (x <= 2) + (x >= 3)).text(),
            "where(x < 1, -x + 2 - 3, x * 4 / 5) + (x > 1) + (x <= 2) + (x >= 3)");
  EXPECT_EQ(Formula(clamp(abs(x), min(sqrt(x), exp(x)), max(log(x), erf(x)))).text(),
            "clamp(abs(x), min(sqrt(x), exp(x)), max(log(x), erf(x)))");
  EXPECT_EQ(Formula(tanh(sigmoid(relu(silu(gelu(gelu_tanh(gelu_quick(x)))))))).text(),
            "tanh(sigmoid(relu(silu(gelu(gelu_tanh(gelu_quick(x)))))))");
}

TEST(Formula, NamesMatchInAnyLetterCase) {
  EXPECT_EQ(Formula::named("SwiGLU").name(), "swiglu");
  EXPECT_EQ(Formula::named("GELU_TANH"), Formula::named("gelu_tanh"));
}

TEST(Formula, BuiltInsAreOrdinaryFormulasWithAName) {
  for (const std::string& name : Formula::names()) {
    const Formula formula = Formula::named(name);
    EXPECT_EQ(formula.name(), name);
    EXPECT_EQ(Formula::parse(formula.text(), formula.parameters(), formula.pairing()), formula);
  }
  EXPECT_EQ(Formula::parse("silu(gate)*up").name(), "silu(gate) * up");
  EXPECT_EQ(Formula::named("mul_and_silu").pairing(), Pairing::GateSecond);
  EXPECT_EQ(Formula::named("swigluoai_and_mul").pairing(), Pairing::Interleaved);
  EXPECT_THAT([] { Formula::named("swish"); }, refused("'swish'; use one of swiglu, geglu,"));
}

Expr draw_expression(int depth) {
  if (depth == 0 || pick_between(0, 4) == 0) {
    const auto bits = static_cast<std::uint32_t>(pick_between(0, 0x7f7fffff));
    const float size =
        pick(Floats{std::bit_cast<float>(bits), std::bit_cast<float>(bits >> 12), 0});
    return pick<Expr>({Expr::gate(), Expr::up(), Expr::parameter("e", 1), size, -size});
  }
  const std::span<const ops::Function> all = ops::functions();
  const ops::Function& function = all[pick_between(0, static_cast<int>(all.size()) - 1)];
  std::vector<Expr> operands;
  while (operands.size() < function.arity) operands.push_back(draw_expression(depth - 1));
  return ops::make_application(function, std::move(operands));
}

// Independent of the printer: every node in prefix order, with the bits of each constant.
std::vector<std::string> nodes_of(const Formula& formula) {
  std::vector<std::string> nodes;
  ops::walk(formula.expression(), [&](const ops::ExprNode& node) {
    std::string& text = nodes.emplace_back(std::to_string(node.content.index()) + ":");
    if (const auto* constant = std::get_if<float>(&node.content)) {
      text += std::to_string(std::bit_cast<std::uint32_t>(*constant));
    } else if (const auto* input = std::get_if<ops::Input>(&node.content)) {
      text += name_of(*input);
    } else if (const auto* application = std::get_if<ops::Application>(&node.content)) {
      text += std::to_string(application->function - ops::functions().data());
    }
  });
  return nodes;
}

TEST(Formula, TextParsesBackToTheSameTree) {
  test::expect_always([] {
    const Formula formula(draw_expression(5) * Expr::up(), Pairing::Interleaved);
    const Formula parsed = Formula::parse(formula.text(), formula.parameters(), formula.pairing());
    return parsed == formula && nodes_of(parsed) == nodes_of(formula);
  });
}

}  // namespace
}  // namespace kiln
