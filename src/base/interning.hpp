#pragma once

#include <functional>
#include <memory>
#include <string>
#include <typeinfo>

namespace tg {

/// Use interned().
std::shared_ptr<void> intern(const std::string& key,
                             const std::function<std::shared_ptr<void>()>& make);

/// The T of this key, which `make` gives unless one is still in use somewhere in the process. The
/// key must say all that the object depends on. This is how the shapes of a model share weights.
template <class T, class Make>
std::shared_ptr<T> interned(const std::string& key, const Make& make) {
  return std::static_pointer_cast<T>(intern(typeid(T).name() + key, make));
}

}  // namespace tg
