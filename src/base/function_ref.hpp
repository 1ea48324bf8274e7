#pragma once

namespace tg {

/// Refers to a callable of void(Args...) that outlives it; never allocates.
template <class... Args>
class FunctionRef {
 public:
  template <class Body>
  FunctionRef(const Body& body)
      : body_(&body), call_([](const void* erased, Args... args) {
          (*static_cast<const Body*>(erased))(args...);
        }) {}

  void operator()(Args... args) const { call_(body_, args...); }

 private:
  const void* body_;
  void (*call_)(const void*, Args...);
};

}  // namespace tg
