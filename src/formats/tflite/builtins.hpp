#pragma once

#include "formats/tflite/file.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/unary.hpp"

namespace tg::tflite {

// The builtin operators that are one kind of one of ours, for reading and for writing.

inline constexpr std::pair<Code, ops::Binary::Kind> kBinaryCodes[] = {
    {Code::ADD, ops::Binary::Kind::Add},
    {Code::SUB, ops::Binary::Kind::Sub},
    {Code::MUL, ops::Binary::Kind::Mul},
    {Code::DIV, ops::Binary::Kind::Div},
    {Code::MINIMUM, ops::Binary::Kind::Min},
    {Code::MAXIMUM, ops::Binary::Kind::Max},
    {Code::POW, ops::Binary::Kind::Pow},
    {Code::SQUARED_DIFFERENCE, ops::Binary::Kind::SquaredDifference},
    {Code::PRELU, ops::Binary::Kind::Prelu},
    {Code::FLOOR_MOD, ops::Binary::Kind::Mod},
    {Code::LOGICAL_AND, ops::Binary::Kind::And},
    {Code::LOGICAL_OR, ops::Binary::Kind::Or},
    {Code::BITWISE_XOR, ops::Binary::Kind::Xor},
};

inline constexpr std::pair<Code, ops::Unary::Kind> kUnaryCodes[] = {
    {Code::ABS, ops::Unary::Kind::Abs},
    {Code::NEG, ops::Unary::Kind::Neg},
    {Code::LOGISTIC, ops::Unary::Kind::Sigmoid},
    {Code::TANH, ops::Unary::Kind::Tanh},
    {Code::HARD_SWISH, ops::Unary::Kind::HardSwish},
    {Code::LEAKY_RELU, ops::Unary::Kind::LeakyRelu},
    {Code::ELU, ops::Unary::Kind::Elu},
    {Code::EXP, ops::Unary::Kind::Exp},
    {Code::LOG, ops::Unary::Kind::Log},
    {Code::SQRT, ops::Unary::Kind::Sqrt},
    {Code::RSQRT, ops::Unary::Kind::Rsqrt},
    {Code::GELU, ops::Unary::Kind::Gelu},
    {Code::GELU, ops::Unary::Kind::GeluTanh},
    {Code::FLOOR, ops::Unary::Kind::Floor},
    {Code::CEIL, ops::Unary::Kind::Ceil},
    {Code::ROUND, ops::Unary::Kind::Round},
    {Code::SIGN, ops::Unary::Kind::Sign},
    {Code::SIN, ops::Unary::Kind::Sin},
    {Code::COS, ops::Unary::Kind::Cos},
};

inline constexpr std::pair<Code, ops::Reduce::Kind> kReduceCodes[] = {
    {Code::MEAN, ops::Reduce::Kind::Mean},           {Code::SUM, ops::Reduce::Kind::Sum},
    {Code::REDUCE_MAX, ops::Reduce::Kind::Max},      {Code::REDUCE_MIN, ops::Reduce::Kind::Min},
    {Code::REDUCE_PROD, ops::Reduce::Kind::Product}, {Code::REDUCE_ANY, ops::Reduce::Kind::Max},
    {Code::REDUCE_ALL, ops::Reduce::Kind::Min},
};

inline constexpr std::pair<Code, ops::Compare::Kind> kCompareCodes[] = {
    {Code::EQUAL, ops::Compare::Kind::Equal},
    {Code::NOT_EQUAL, ops::Compare::Kind::NotEqual},
    {Code::LESS, ops::Compare::Kind::Less},
    {Code::LESS_EQUAL, ops::Compare::Kind::LessEqual},
    {Code::GREATER, ops::Compare::Kind::Greater},
    {Code::GREATER_EQUAL, ops::Compare::Kind::GreaterEqual},
};

inline constexpr std::pair<Code, ops::Scatter::Kind> kSegmentCodes[] = {
    {Code::UNSORTED_SEGMENT_SUM, ops::Scatter::Kind::Add},
    {Code::UNSORTED_SEGMENT_PROD, ops::Scatter::Kind::Mul},
    {Code::UNSORTED_SEGMENT_MIN, ops::Scatter::Kind::Min},
    {Code::UNSORTED_SEGMENT_MAX, ops::Scatter::Kind::Max},
};

template <class Kind, size_t N>
std::optional<Kind> kind_of(const std::pair<Code, Kind> (&table)[N], Code code) {
  for (const auto& entry : table) {
    if (entry.first == code) return entry.second;
  }
  return std::nullopt;
}

template <class Kind, size_t N>
std::optional<Code> code_of(const std::pair<Code, Kind> (&table)[N], Kind kind) {
  for (const auto& entry : table) {
    if (entry.second == kind) return entry.first;
  }
  return std::nullopt;
}

}  // namespace tg::tflite
