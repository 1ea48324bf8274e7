#include "runtime/session.hpp"

#include "api/building/bundles.hpp"
#include "api/options/user_call.hpp"
#include "api/sessions/device.hpp"
#include "base/fork.hpp"
#include "devices/simulated/npu_client.hpp"
#include "runtime/host_sensors.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

using runtime::Offer;

Options noting_in_turn(Options options) {
  if (!options.note) return options;
  options.note = [note = options.note,
                  mutex = std::make_shared<std::mutex>()](const std::string& text) {
    const std::lock_guard lock(*mutex);
    note(text);
  };
  return options;
}

/// The caller may change its arrays once the session is open.
Options with_own_arrays(Options options) {
  for (auto& [path, arrays] : options.arrays) {
    const std::vector<NamedArray> read = read_arrays(path, options.arrays);
    for (size_t i = 0; i < arrays.size(); ++i) {
      const ByteSpan bytes = read[i].array.bytes();
      const auto copy = std::make_shared<const Bytes>(bytes.begin(), bytes.end());
      arrays[i].data = copy->data();
      arrays[i].owner = copy;
    }
  }
  return options;
}

/// Compiles a model for given shapes, always from the bytes that its files had at first. Copies
/// share those bytes, and compile one at a time.
class ModelSource {
 public:
  ModelSource(std::string path, Options options, bool cpu_meanwhile,
              std::shared_ptr<InputFiles> inputs, std::shared_ptr<ForkGuard> forks)
      : path_(std::move(path)),
        options_(with_own_arrays(std::move(options))),
        cpu_meanwhile_(cpu_meanwhile),
        inputs_(std::move(inputs)),
        forks_(std::move(forks)) {}

  Offer first() {
    Offer offer = make(options_);
    names_ = offer.bundle->input_names();
    options_.more_shapes.clear();
    if (!names_package(path_) || options_.shapes.empty()) return offer;
    std::vector<Shape> shapes = offer.bundle->input_shapes(0);
    for (const auto& [name, shape] : options_.shapes) {
      const auto found = std::ranges::find(names_, name);
      if (found == names_.end())
        bad_input("{}: it has no input {}{}", printable(path_), quote(name),
                  suggestion(name, names_));
      shapes[found - names_.begin()] = shape;
    }
    offer.variant =
        in_context([&] { return printable(path_); },
                   [&] { return choose_variant(*offer.bundle, shapes, options_.pad_to_bucket); });
    return offer;
  }

  Offer operator()(std::span<const Shape> shapes, std::span<const Shape> decided) const {
    Options options = options_;
    for (size_t i = 0; i < shapes.size(); ++i) options.shapes[names_[i]] = shapes[i];
    Offer offer = make(options, decided);
    // A compiled file cannot take other shapes than its own.
    offer.variant = choose_variant(*offer.bundle, shapes, false);
    return offer;
  }

 private:
  static std::shared_ptr<const Bundle> compiled(const std::string& path, const Options& options,
                                                std::span<const Shape> decided = {}) {
    std::shared_ptr<const Bundle> bundle = bundle_for(path, options, decided);
    pin_files(options);
    return bundle;
  }

  Offer make(Options options, std::span<const Shape> decided = {}) const {
    const InputFiles::Scope reading(*inputs_);
    pin_files(options);
    if (!cpu_meanwhile_ || options.target.empty() || !options.more_shapes.empty() ||
        names_package(path_))
      return {compiled(path_, options, decided)};
    LoadedModel loaded = load(path_, quiet(options));
    if (loaded.came_compiled) return {compiled(path_, options)};
    if (auto cached = cached_bundle(loaded, options)) return {std::move(cached)};
    Graph graph = loaded.naming_file(
        [&] { return pipeline::simplify(std::move(loaded.model.graph), {}, loaded.context); });
    Variant stand_in{{{"meanwhile", std::move(graph), false}}};
    const Target& target = loaded.model.target;
    options.progress = nullptr;
    return {std::make_shared<Bundle>(target, std::vector{std::move(stand_in)}), 0,
            std::async(std::launch::async,
                       [path = path_, options, turn = turn_, inputs = inputs_, forks = forks_,
                        use = std::make_unique<ForkGuard::Use>(*forks_)]() mutable {
                         // The future keeps this function long after it has run.
                         const std::unique_ptr<ForkGuard::Use> until_done = std::move(use);
                         const InputFiles::Scope its_reading(*inputs);
                         const std::lock_guard lock(*turn);
                         return compiled(path, options);
                       })};
  }

  std::string path_;
  Options options_;
  bool cpu_meanwhile_;
  std::shared_ptr<InputFiles> inputs_;
  std::shared_ptr<ForkGuard> forks_;
  std::vector<std::string> names_;
  std::shared_ptr<std::mutex> turn_ = std::make_shared<std::mutex>();
};

runtime::SessionSetup setup_for(const Options& options,
                                const tensorglass::SessionOptions& session) {
  runtime::SessionSetup setup{session.in_flight};
  setup.threads = std::max(checked_threads(options.threads) / std::max(session.in_flight, 1), 1);
  setup.falls_back = options.fallback;
  setup.keeps_state = options.keep_state.value_or(true);
  setup.pads = options.pad_to_bucket;
  setup.checks = options.strict ? Checks::Strict : Checks::BoundsOnly;
  setup.policy = session.policy;
  if (session.policy && !session.sysfs_path.empty()) {
    setup.sense = [sensors = runtime::HostSensors(session.sysfs_path)](
                      runtime::Conditions& conditions, Nanoseconds) mutable {
      sensors.read(conditions);
    };
  }
  if (options.note)
    setup.on_switch = [note = options.note](const runtime::Switch& change) {
      note(describe(change));
    };
  return setup;
}

void refuse_idle_sharing(const tensorglass::SessionOptions& session, const Target& target,
                         bool compiles) {
  if (session.cpu_meanwhile && !compiles)
    bad_input("cpu_meanwhile has no effect here: it needs a source model, and a target");
  if ((session.claim.priority != 0 || session.claim.reserved_share != 0) && !session.device &&
      !target.has_own_npu())
    bad_input("a priority or a reserved share has no effect here: there is no NPU to share");
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

struct Session::State {
  State(std::string file, const runtime::Offer& first, runtime::SessionSetup setup,
        std::shared_ptr<ForkGuard> guard)
      : path(std::move(file)), forks(std::move(guard)), session(first, std::move(setup)) {}

  void require_done(const Inference& record) const {
    if (record.outcome != Outcome::Done)
      throw Unfinished(printable(path) + ": " + runtime::failure_text(record), record);
  }

  std::string path;
  std::shared_ptr<ForkGuard> forks;  ///< The fork guard of the session's device, if it shares one.
  runtime::Session session;
};

Session::Session(const std::string& path, const Options& given, const SessionOptions& session) {
  Options options = api::noting_in_turn(given);
  const api::UserCall call(api::Verb::Session, given);
  const Device::State* device = session.device ? session.device->state_.get() : nullptr;
  if (device && options.target.empty() && !names_package(path)) {
    options.target = device->target;
    options.settings.insert(options.settings.begin(), device->settings.begin(),
                            device->settings.end());
  }
  const auto forks = device ? device->forks : std::make_shared<ForkGuard>();
  const ForkGuard::Use use(*forks);
  runtime::SessionSetup setup = api::setup_for(options, session);
  api::ModelSource source(path, options, session.cpu_meanwhile, call.inputs(), forks);
  const runtime::Offer first = source.first();
  if (!names_package(path)) setup.source = std::move(source);
  const Target& target = first.bundle->target();
  api::refuse_idle_sharing(session, target, !options.target.empty() && !names_package(path));
  std::shared_ptr<runtime::Board> board = device ? device->board : nullptr;
  if (board) {
    setup.device_target = board->target();
  } else if (target.has_own_npu()) {
    board = std::make_shared<runtime::Board>(target, DriverOptions(),
                                             api::checked_threads(options.threads));
  }
  in_context([&] { return printable(path); },
             [&] {
               if (board) {
                 setup.devices = {std::make_shared<runtime::NpuClient>(
                     board, target.npu.value_or(*board->target().npu), session.claim)};
               }
               state_ = std::make_unique<State>(path, first, std::move(setup), forks);
             });
}

Session::Session(Session&&) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  const Session closed(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}

Session::~Session() {
  if (state_ && state_->forks->is_orphaned()) static_cast<void>(state_.release());
}

const Signature& Session::signature() const { return state_->session.signature(); }

std::shared_ptr<const Signature> Session::prepare(std::span<const std::vector<int64_t>> shapes) {
  const ForkGuard::Use use(*state_->forks);
  return state_->session.prepare(shapes);
}

std::shared_ptr<const Signature> Session::prepare_for(std::span<const Input> inputs) {
  const ForkGuard::Use use(*state_->forks);
  return state_->session.prepare_for(inputs);
}

Inference Session::run(std::span<const Input> inputs, std::span<const Output> outputs,
                       const RunLimits& limits) {
  const ForkGuard::Use use(*state_->forks);
  const Inference record = state_->session.run(inputs, outputs, limits);
  state_->require_done(record);
  return record;
}

void Session::run_many(std::span<Request> requests) {
  const ForkGuard::Use use(*state_->forks);
  state_->session.run_many(requests);
  for (const Request& request : requests) state_->require_done(request.result);
}

void Session::reset_state() {
  const ForkGuard::Use use(*state_->forks);
  state_->session.reset_state();
}

std::vector<Switch> Session::switches() const {
  const ForkGuard::Use use(*state_->forks);
  return state_->session.switches();
}

}  // namespace tensorglass
