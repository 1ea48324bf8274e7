#include <algorithm>
#include <cmath>

#include "api/sessions/c_calls.hpp"
#include "base/text.hpp"
#include "tensorglass/option_text.hpp"
#include "tensorglass/session.hpp"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct tg_session {
  tensorglass::Session session;
};

struct tg_signature {
  tensorglass::Signature signature;
};

struct tg_request {
  std::optional<double> deadline_ms;
  std::atomic<bool> is_cancelled = false;
  tensorglass::Inference result;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace tg;
using api::guarded;
using api::required;
using tensorglass::Inference;

constexpr size_t kMostRank = 64;

template <class T>
std::span<T> list_of(T* first, size_t count, const char* what) {
  return count == 0 ? std::span<T>() : std::span(&required(first, what), count);
}

template <class T>
std::span<T> shape_of(T* shape, size_t rank) {
  if (shape && rank > kMostRank) bad_input("a rank of {} is too high", rank);
  return {shape, shape ? rank : 0};
}

/// An array that stays on the stack while it is small, so that a run allocates nothing.
template <class T>
class ShortList {
 public:
  explicit ShortList(size_t count)
      : many_(count > kFew ? count : 0), items(count > kFew ? many_.data() : few_.data(), count) {}
  ShortList(const ShortList&) = delete;

 private:
  static constexpr size_t kFew = 32;
  std::array<T, kFew> few_;
  std::vector<T> many_;

 public:
  std::span<T> items;
};

void describe_port(const std::vector<tensorglass::TensorInfo>& ports, size_t index,
                   tg_tensor_info* info) {
  if (index >= ports.size())
    bad_input("there is no tensor {} among {}, counted from 0", index, ports.size());
  const tensorglass::TensorInfo& port = ports[index];
  required(info, "info") = {port.name.c_str(),       port.element.c_str(), port.shape.data(),
                            port.shape.size(),       port.bytes,           port.scales.data(),
                            port.zero_points.data(), port.scales.size(),   port.axis};
}

void check_count(size_t given, size_t wanted, const char* what) {
  if (given != wanted) bad_input("the model has {} {}, not {}", wanted, what, given);
}

double figure(const Inference& record, const std::string& name) {
  std::optional<double> found;
  for_each_figure(record, [&](const char* known, double value) {
    if (name == known) found = value;
  });
  if (!found) bad_input("an inference has no figure {}", quote(name));
  return *found;
}

}  // namespace

const char* tg_version() { return TENSORGLASS_VERSION; }

const char* tg_last_error() { return api::last_c_error(); }

tg_status tg_options_create(tg_options** options) {
  return guarded([&] {
    tg_options*& result = required(options, "options");
    result = new tg_options;
  });
}

tg_status tg_options_set(tg_options* options, const char* name, const char* value) {
  return guarded([&] {
    tg_options& own = required(options, "options");
    const std::string key = &required(name, "name");
    const std::string text = &required(value, "value");
    std::string flag = key;
    std::ranges::replace(flag, '_', '-');
    const bool generates = std::ranges::count(tensorglass::options_of("generate"), flag,
                                              &tensorglass::Option::flag) > 0;
    if (flag != "in-flight")
      return tensorglass::set_option(own.options, key, text, generates ? "generate" : "session");
    if (text.empty() || text.size() > 4 ||
        text.find_first_not_of("0123456789") != std::string::npos)
      bad_input("option {}: {} is no count", quote(key), quote(text));
    own.session.in_flight = std::stoi(text);
  });
}

tg_status tg_options_set_note(tg_options* options, tg_note note, void* context) {
  return guarded([&] {
    if (!note) bad_input("note is null");
    required(options, "options").options.note = [note, context](const std::string& text) {
      note(context, text.c_str());
    };
  });
}

void tg_options_free(tg_options* options) { delete options; }

tg_status tg_session_open(const char* path, const tg_options* options, tg_session** session) {
  return guarded([&] {
    tg_session*& result = required(session, "session") = nullptr;
    const tg_options own = options ? *options : tg_options();
    result =
        new tg_session{tensorglass::Session(&required(path, "path"), own.options, own.session)};
  });
}

void tg_session_close(tg_session* session) { delete session; }

tg_status tg_session_reset_state(tg_session* session) {
  return guarded([&] { required(session, "session").session.reset_state(); });
}

tg_status tg_session_prepare(tg_session* session, const tg_input* inputs, size_t input_count,
                             tg_signature** signature) {
  return guarded([&] {
    tg_signature*& result = required(signature, "signature") = nullptr;
    tensorglass::Session& own = required(session, "session").session;
    if (input_count == 0) return void(result = new tg_signature{own.signature()});
    check_count(input_count, own.signature().inputs.size(), "inputs");
    std::vector<tensorglass::Input> given;
    for (const tg_input& input : list_of(inputs, input_count, "inputs"))
      given.push_back({input.data, input.bytes, shape_of(input.shape, input.rank)});
    result = new tg_signature{*own.prepare_for(given)};
  });
}

size_t tg_signature_input_count(const tg_signature* signature) {
  return signature ? signature->signature.inputs.size() : 0;
}

size_t tg_signature_output_count(const tg_signature* signature) {
  return signature ? signature->signature.outputs.size() : 0;
}

tg_status tg_signature_input(const tg_signature* signature, size_t index, tg_tensor_info* info) {
  return guarded(
      [&] { describe_port(required(signature, "signature").signature.inputs, index, info); });
}

tg_status tg_signature_output(const tg_signature* signature, size_t index, tg_tensor_info* info) {
  return guarded(
      [&] { describe_port(required(signature, "signature").signature.outputs, index, info); });
}

void tg_signature_free(tg_signature* signature) { delete signature; }

tg_status tg_session_run(tg_session* session, const tg_input* inputs, size_t input_count,
                         const tg_output* outputs, size_t output_count, tg_request* request) {
  return guarded([&] {
    tensorglass::Session& own = required(session, "session").session;
    check_count(input_count, own.signature().inputs.size(), "inputs");
    check_count(output_count, own.signature().outputs.size(), "outputs");
    ShortList<tensorglass::Input> from(input_count);
    ShortList<tensorglass::Output> to(output_count);
    std::ranges::transform(
        list_of(inputs, input_count, "inputs"), from.items.begin(), [](const tg_input& one) {
          return tensorglass::Input{one.data, one.bytes, shape_of(one.shape, one.rank)};
        });
    std::ranges::transform(
        list_of(outputs, output_count, "outputs"), to.items.begin(), [](const tg_output& one) {
          return tensorglass::Output{one.data, one.bytes, shape_of(one.shape, one.rank)};
        });
    if (!request) return void(own.run(from.items, to.items));
    try {
      request->result =
          own.run(from.items, to.items, {request->deadline_ms, &request->is_cancelled});
    } catch (const tensorglass::Unfinished& error) {
      request->result = error.inference();
      throw;
    }
  });
}

tg_status tg_request_create(tg_request** request) {
  return guarded([&] {
    tg_request*& result = required(request, "request");
    result = new tg_request;
  });
}

tg_status tg_request_set_deadline(tg_request* request, double milliseconds) {
  return guarded([&] {
    if (!(milliseconds > 0)) bad_input("a deadline must be above 0 ms, and not {}", milliseconds);
    required(request, "request").deadline_ms =
        std::isinf(milliseconds) ? std::nullopt : std::optional(milliseconds);
  });
}

tg_status tg_request_cancel(tg_request* request) {
  return guarded([&] { required(request, "request").is_cancelled = true; });
}

tg_status tg_request_figure(const tg_request* request, const char* name, double* value) {
  return guarded([&] {
    required(value, "value") = figure(required(request, "request").result, &required(name, "name"));
  });
}

const char* tg_request_plan(const tg_request* request) {
  return request ? request->result.plan : "";
}

void tg_request_free(tg_request* request) { delete request; }
