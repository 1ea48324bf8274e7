#include "tensorglass/model.hpp"

namespace tensorglass {

Model Model::from_file(std::string path) {
  Model model;
  model.name_ = std::move(path);
  return model;
}

Model Model::from_bytes(std::vector<uint8_t> contents, std::string name) {
  if (name.empty()) throw Error(ErrorKind::BadInput, "a model in memory needs a name");
  Model model = from_file(std::move(name));
  model.contents_ = std::make_shared<const std::vector<uint8_t>>(std::move(contents));
  return model;
}

const std::string& Model::lend_to(Options& options) const {
  if (contents_) options.models[name_] = contents_;
  return name_;
}

std::vector<Array> Model::run(std::vector<Array> inputs, Options options) const {
  const std::string path = inputs.empty() ? "" : "<inputs>";
  if (!inputs.empty()) options.arrays[path] = std::move(inputs);
  options.return_outputs = true;
  return tensorglass::run(lend_to(options), path, "", options).outputs;
}

Session Model::open_session(Options options, const SessionOptions& session) const {
  return Session(lend_to(options), options, session);
}

}  // namespace tensorglass
