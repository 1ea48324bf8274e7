#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// TFLite's fused LSTM over x [batch, time, depth]: on floats, on floats with 8-bit weights (see
/// Hybrid), or on int8 with an int16 cell. Its two states are Scratch values, changed in place. The
/// output is the hidden state after each step.
struct Lstm final : OpBase<Lstm> {
  static constexpr std::string_view kName = "Lstm";

  /// The gates, in the order in which their operands follow each other.
  enum Gate : uint8_t { kInput, kForget, kCell, kOutput, kGates };
  /// What an input can be. Without the input gate's operands, that gate is one less the forget
  /// gate.
  enum Role : uint8_t {
    kX = 0,
    kWeights = 1,
    kRecurrentWeights = 5,
    kPeepholes = 9,  ///< The cell gate has none.
    kBiases = 12,
    kProjection = 16,
    kProjectionBias = 17,
    kHiddenState = 18,
    kCellState = 19,
    kNormWeights = 20,
    kRoles = 24,
  };
  enum class Activation : uint8_t { None, Relu, ReluOne, Relu6, Tanh };

  std::vector<int64_t> roles;  ///< The role of each input, ascending.
  Activation activation = Activation::Tanh;
  float cell_limit = 0;  ///< 0 is none.
  float projection_limit = 0;
  bool is_time_major = false;  ///< x is [time, batch, depth].
  bool is_symmetric = true;    ///< It means what Hybrid::is_symmetric does.
  /// On int8: the quantisation of the hidden state before any projection.
  float hidden_scale = 0;
  int64_t hidden_zero_point = 0;
  /// On int8: TFLite Micro's arithmetic, with sigmoid16() and tanh16() for the gates. It has no
  /// coupled gates, peepholes or projection.
  bool is_micro = false;

  /// Whether it has four gates, and no peepholes, projection or normalisation. Its last two inputs
  /// are then its states.
  bool is_plain() const;

  static int peephole_role(int gate) { return kPeepholes + std::min(gate, 2); }

  /// The input that has `role`, or null.
  template <class T>
  const T* find(std::span<const T> inputs, int role) const {
    for (size_t i = 0; i < roles.size(); ++i) {
      if (roles[i] == role) return &inputs[i];
    }
    return nullptr;
  }

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
