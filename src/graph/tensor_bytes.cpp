#include "graph/tensor_bytes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/interning.hpp"

namespace tg {

TensorBytes& TensorBytes::operator=(const TensorBytes& other) {
  if (this != &other) assign(other);
  return *this;
}

TensorBytes& TensorBytes::operator=(Bytes bytes) {
  own_ = std::move(bytes);
  adopt();
  return *this;
}

std::shared_ptr<TensorBytes> TensorBytes::deferred(const std::string& recipe, size_t size,
                                                   std::function<Bytes()> make) {
  const std::string identity = "made " + content_hash(as_bytes(recipe));
  return interned<TensorBytes>(identity, [&] {
    auto made = std::make_shared<TensorBytes>();
    made->deferred_ = std::make_unique<Deferred>();
    made->deferred_->identity = identity;
    made->deferred_->make = std::move(make);
    made->size_ = size;
    return made;
  });
}

std::string TensorBytes::identity() const {
  return deferred_ ? deferred_->identity : content_hash(*this);
}

uint8_t* TensorBytes::computed() const {
  Deferred& own = *deferred_;
  if (own.is_done) return own.bytes.data();
  const std::lock_guard lock(own.mutex);
  if (!own.is_done) {
    own.bytes = own.make();
    TG_ASSERT(own.bytes.size() == size_);
    own.make = nullptr;  // This frees what the bytes were made from.
    own.is_done = true;
  }
  return own.bytes.data();
}

bool TensorBytes::operator==(const TensorBytes& other) const {
  return this == &other || (size_ == other.size_ && std::equal(begin(), end(), other.begin()));
}

bool TensorBytes::operator==(const Bytes& other) const { return std::ranges::equal(*this, other); }

}  // namespace tg
