#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "base/bytes.hpp"

namespace tg {

/// The memory of a tensor, which is used like a vector of bytes. It may also be part of a mapped
/// file, or be computed when it is first read. Those two kinds must not be changed.
class TensorBytes {
 public:
  /// Smaller constants are not worth deferring.
  static constexpr size_t kLeastDeferred = 16 << 10;

  TensorBytes() = default;
  explicit TensorBytes(Bytes bytes) : own_(std::move(bytes)) { adopt(); }
  explicit TensorBytes(size_t size) : TensorBytes(Bytes(size)) {}
  template <class Iterator>
  TensorBytes(Iterator first, Iterator end) : TensorBytes(Bytes(first, end)) {}
  /// `owner` keeps `part` alive.
  TensorBytes(ByteSpan part, std::shared_ptr<const void> owner)
      : owner_(std::move(owner)), data_(const_cast<uint8_t*>(part.data())), size_(part.size()) {}
  TensorBytes(const TensorBytes& other) : TensorBytes(other.begin(), other.end()) {}
  TensorBytes& operator=(const TensorBytes& other);
  TensorBytes& operator=(Bytes bytes);

  /// Gives `size` bytes that `make` computes when they are first read. `recipe` must say all that
  /// they depend on, since callers with the same recipe share them. A model's second shape thus
  /// never reads the weights that kernels have packed for the first.
  static std::shared_ptr<TensorBytes> deferred(const std::string& recipe, size_t size,
                                               std::function<Bytes()> make);
  bool is_deferred() const { return deferred_ != nullptr; }
  /// Equal identities mean equal bytes. Finding it does not compute deferred ones.
  std::string identity() const;

  uint8_t* data() const { return deferred_ ? computed() : data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  uint8_t* begin() const { return data(); }
  uint8_t* end() const { return data() + size_; }
  uint8_t& operator[](size_t index) const { return data()[index]; }
  /// Makes a copy.
  operator Bytes() const { return {begin(), end()}; }

  void resize(size_t size) { own_.resize(size), adopt(); }
  void assign(size_t size, uint8_t byte) { own_.assign(size, byte), adopt(); }
  void assign(ByteSpan bytes) { own_.assign(bytes.begin(), bytes.end()), adopt(); }

  bool operator==(const TensorBytes& other) const;
  bool operator==(const Bytes& other) const;

 private:
  struct Deferred {
    std::string identity;
    std::function<Bytes()> make;
    std::mutex mutex;
    Bytes bytes;
    std::atomic<bool> is_done = false;
  };

  void adopt() { data_ = own_.data(), size_ = own_.size(); }
  uint8_t* computed() const;

  Bytes own_;
  std::shared_ptr<const void> owner_;
  std::unique_ptr<Deferred> deferred_;
  uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tg
