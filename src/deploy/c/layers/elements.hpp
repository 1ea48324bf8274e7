#pragma once

#include "deploy/c/function.hpp"
#include "graph/ops/convert.hpp"

// C expressions for single elements, and the loops that apply them to tensors.
namespace tg::c {

/// Gives an enum tg_ties.
const char* tie_rule(ops::Convert::Ties ties);

/// One element of an operand within a loop.
struct Element {
  const TensorType& type;
  std::string stored;
  std::string scale = "1";
  std::string zero_point = "0";

  /// The stored number, with halves widened to floats.
  std::string number() const;
  /// The stored integer less its zero point, as an int64.
  std::string centred() const;
  /// The real number, as a float.
  std::string real() const;

  /// The next three give what is stored for a float or double, for an integer, and for a real
  /// number. They do what Tensor::set_doubles(), Tensor::set_ints() and store_reals() do.
  std::string from_number(const std::string& number) const;
  std::string from_integer(const std::string& integer) const;
  std::string from_real(const std::string& real,
                        ops::Convert::Ties ties = ops::Convert::Ties::AwayFromZero) const;
};

using Elements = std::span<const Element>;

/// Stores what `value` gives in each element of `output`, to whose shape the inputs are broadcast.
/// `value` gets the inputs' elements and then the output's, and may write lines of its own first.
void for_each_element(Function& function, std::vector<Operand> inputs, const Operand& output,
                      const std::function<std::string(Elements)>& value);

/// Gives the real numbers of an operand as float32, in scratch memory unless they are so already.
Operand as_floats(Function& function, const Operand& operand);
/// Gives the fields of a struct tg_reals for an operand.
Fields reals_fields(Function& function, const Operand& operand);

/// Applies an operator with one operand to all 256 numbers of an 8-bit type, and looks the input up
/// in the results. `operands` are the operator's, of which the one without contents is the input.
void look_up_bytes(Function& function, const Op& op, std::vector<Tensor> operands,
                   const Operand& input, const Operand& output);

/// An expression for rescale(value, scale, rounding).
std::string rescaled(const std::string& value, Scale scale, Rounding rounding = Rounding::Double);
/// An expression for what store_centred() stores.
std::string finished(const std::string& centred, const TensorType& type,
                     const ops::Bounds& bounds = {});

/// The shape as [before the axis, the axis, after it].
std::array<int64_t, 3> around_axis(const Shape& shape, int64_t axis);

}  // namespace tg::c
